#include "cxrsev/formats/tables/csv.hpp"

#include "cxrsev/core/random.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

Table parse_table(std::string_view text) { return parse_csv(text, "t.csv", {"id"}); }

TEST(Csv, ParsesSpreadsheetDialects) {
  for (const char* text : {
           "id,true score\n007,1.5\n1e5,2\n",
           "\xEF\xBB\xBFid,true score\r\n007,1.5\r\n1e5,2",
           "id,true score\r007,1.5\r1e5,2\r",
           "id;true score\n007;1,5\n1e5;2,0\n",
           "sep=;\nid;true score\n007;1,5\n1e5;2\n",
           "id\ttrue score\n007\t1.5\n1e5\t2\n",
           "Scores, \"final\";\n\n\"ID\", \"True_Score\"\n\n\"007\", \"1,5\"\n,\n1e5 ,2.0,,\n",
           ",\"true\nscore\",Id,\n,1.5,007,\n,2,1e5,\n",
           "id,true score\n007,1.5\nid,true score\n1e5,+2\n",
       }) {
    SCOPED_TRACE(text);
    const Table table = parse_table(text);
    EXPECT_EQ(table.column_names().size(), 2);
    EXPECT_THAT(table.get_column("id"), ElementsAre("007", "1e5"));
    EXPECT_THAT(table.parse_numeric_column("true_score"), ElementsAre(1.5, 2));
  }
}

TEST(Csv, ParsesBlankCellAsMissing) {
  EXPECT_THAT(parse_table("id,x\na,\nb,NA\nc,0\n").parse_numeric_column("x"),
              ElementsAre(std::nullopt, std::nullopt, 0));
}

TEST(Csv, RejectsAmbiguousThousandsSeparator) {
  for (const char* text : {"id,x\na,\"1,234\"\n", "id;x\na;1.234\n", "id;x\na;1,234\n", "id;x\na;1.234\nb;2,5\n"}) {
    EXPECT_THAT(capture_error_message([&] { parse_table(text).parse_numeric_column("x"); }),
                AllOf(HasSubstr("line 2"), HasSubstr("ambiguous")));
  }
  EXPECT_THAT(parse_table("id;x\na;1,234\nb;0,5\n").parse_numeric_column("x"), ElementsAre(1.234, 0.5));
  EXPECT_THAT(parse_table("id,x\na,1.234\n").parse_numeric_column("x"), ElementsAre(1.234));
}

TEST(Csv, ErrorsNameTheLineAndTheCause) {
  const std::map<std::string, std::string> expected_messages{
      {"id,x\n\"a\nb\",1\nc,1,2\n", "line 4: 3 cells"},
      {"id,x\na,1\n\"b,2\n", "line 3: unterminated quoted field"},
      {"id,x\na,1\nM\xFCller,2\n", "line 3: invalid UTF-8"},
      {"id,x\na,5 cm\n", "line 2: x is '5 cm'"},
      {"id,x,X\n", "two columns"},
      {"name,x\n", "no header row with a 'id' column"},
      {"id,y\n", "no 'x' column"},
      {"\n", "is empty"},
      {"id\n" + std::string(3000, ','), "limit of 2000 columns"}};
  for (const auto& [text, expected_message] : expected_messages) {
    EXPECT_THAT(capture_error_message([&] { parse_table(text).parse_numeric_column("x"); }),
                HasSubstr(expected_message));
  }
}

TEST(Csv, MergesOnlyIdenticalDuplicateRows) {
  EXPECT_EQ(parse_table("id,x\na,1\nb,2\na,1\n").deduplicate_by("id").size(), 2);
  EXPECT_THAT(capture_error_message([] { parse_table("id,x\na,1\nb,2\na,3\n").deduplicate_by("id"); }),
              HasSubstr("line 4: duplicate key 'a' has x '3', but '1' on line 2"));
}

TEST(Csv, EscapesSpreadsheetFormulas) {
  Table table;
  table.set_column("id", Strings{"=1+1", "@x", "-3.5", "+a"});
  EXPECT_EQ(format_csv(table), "id\n'=1+1\n'@x\n-3.5\n'+a\n");
}

TEST(Csv, RandomTablesRoundTrip) {
  const Strings tokens{",", ";", "\t", "\"", "\n", "\r\n", " ", "'", "=", "-", "1", "0.5", "id", "é", "a"};
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Random random(seed);
    Table table({"id", "b", "c"});
    for (size_t row = random.uniform_index(6); row > 0; --row) {
      Strings cells{std::to_string(row)};
      while (cells.size() < 3) {
        std::string cell;
        for (size_t i = random.uniform_index(5); i > 0; --i) cell += tokens[random.uniform_index(tokens.size())];
        cells.emplace_back(trim(cell));
      }
      table.add_row(cells);
    }
    const Table parsed_table = parse_table(format_csv(table));
    for (const std::string& name : table.column_names())
      ASSERT_EQ(parsed_table.get_column(name), table.get_column(name)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace cxrsev
