#include "cxrsev/report/render/formats.hpp"

#include <cmath>

#include "support/files.hpp"

namespace cxrsev {
namespace {

// Returns a document with two copies of a table. `text` is used for every title, caption, heading and paragraph that a
// user can influence.
ReportDocument create_test_document(const std::string& id, const std::string& text) {
  const ReportTable table{
      id,
      text,
      {{"name", text}, create_report_column("auroc"), create_report_column("blank")},
      1,
      {{create_text_cell(text), create_estimate_cell({"auroc", 0.94321, {0.9, 0.98}}), ReportCell()},
       {create_text_cell("b"), create_number_cell(NAN, 3), ReportCell()}}};
  ReportDocument document;
  document.add_section({.title = text, .paragraphs = {text}, .tables = {table, table}});
  return document;
}

TEST(ReportFormats, RoundsDisplayedValuesAndKeepsFullPrecisionInCsv) {
  const ReportDocument document = create_test_document("t", "a");
  const auto files = render_document_files(document);
  EXPECT_EQ(files.at("tables/t.md"),
            "a\n\n| a | AUROC |\n| --- | ---: |\n| a | 0.943 (0.900 to 0.980) |\n| b | undefined |\n");
  EXPECT_EQ(files.at("tables/t-2.csv"), "name,auroc,auroc_low,auroc_high\na,0.94321,0.9,0.98\nb,,,\n");
  EXPECT_EQ(document.collect_numeric_values().at("t/a/auroc"), 0.94321);
  EXPECT_EQ(create_number_cell(-123456.7, 0).display_text, "-123,457");
}

TEST(ReportFormats, EscapesUserTextAndSanitizesFileNames) {
  const auto files = render_document_files(create_test_document("../x y", R"(=<b>|\input{a}_&)"));
  EXPECT_THAT(files.at("index.html"), AllOf(HasSubstr("=&#60;b&#62;|"), Not(HasSubstr("=<b>"))));
  EXPECT_THAT(files.at("tables/---x-y.md"), HasSubstr(R"(| =\<b\>\|\\input{a}\_\& |)"));
  EXPECT_THAT(files.at("tables/---x-y.tex"), HasSubstr(R"(\textbar{}\textbackslash{}input\{a\}\_\& &)"));
  EXPECT_THAT(files.at("tables/---x-y.csv"), HasSubstr("\n'=<b>"));
}

}  // namespace
}  // namespace cxrsev
