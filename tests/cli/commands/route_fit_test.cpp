// Tests route --fit and route --rule.
#include "cli/cli_fixture.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

class FittedRouting : public CliTest {
 protected:
  // Simulates three overconfident branches. Like the real branches, each one responds to every severity tier.
  void write_probabilities(const std::string& name, const Strings& splits) {
    std::string csv = "id,label,p1,p2,p3,split\n";
    for (const std::string& split : splits) {
      Random random(derive_seed(1, split));
      for (int i = 0; i < 400; ++i) {
        csv += fmt::format("{}{},{}", split, i, graded_labels[i % 4]);
        for (const double midpoint : {0.5, 0.8, 1.1})
          csv += fmt::format(",{}", 1 / (1 + std::exp(-4 * (i % 4 - midpoint + random.uniform(-1, 1)))));
        csv += "," + split + "\n";
      }
    }
    temp_directory.write(name, csv);
  }

  Json route_and_evaluate(const std::string& flags, const std::string& split) {
    run_and_parse_json("route val-and-test.csv --out d.csv " + flags);
    return run_and_parse_json("evaluate d.csv --split " + split)["metrics"];
  }

  void SetUp() override { write_probabilities("val-and-test.csv", {"test", "val"}); }
};

TEST_F(FittedRouting, FitsOnValidationRowsOnly) {
  write_probabilities("val.csv", {"val"});
  const double unfitted_macro_f1 = route_and_evaluate("--margin 0", "test")["macro_f1"]["value"];
  for (const std::string method :
       {"macro-f1", "sensitivity", "highest-probability", "meta-classifier", "temperature"}) {
    const Json rule = run_and_parse_json("route val-and-test.csv --out rule.json --fit " + method);
    EXPECT_EQ(rule, run_and_parse_json("route val.csv --out other.json --fit " + method));
    EXPECT_EQ(route_and_evaluate("--rule rule.json", "val")["macro_f1"]["value"], rule["when_fitted"]["macro_f1"])
        << method;
    if (method == "macro-f1" || method == "meta-classifier") {
      EXPECT_GT(route_and_evaluate("--rule rule.json", "test")["macro_f1"]["value"], unfitted_macro_f1 + 0.05)
          << method;
    }
  }
}

TEST_F(FittedRouting, MeetsSensitivityTarget) {
  const Json rule = run_and_parse_json("route val-and-test.csv --fit sensitivity --sensitivity 0.99 --out rule.json");
  EXPECT_GE(rule["when_fitted"]["severe_sensitivity"], 0.99);
}

TEST_F(FittedRouting, RejectsTableWithoutValidationRows) {
  write_probabilities("test.csv", {"test"});
  EXPECT_THAT(expect_rejection("route test.csv --fit macro-f1 --out rule.json"), HasSubstr("no validation rows"));
}

TEST_F(FittedRouting, RejectsInvalidRuleFile) {
  write_probabilities("test.csv", {"test"});
  Json rule = run_and_parse_json("route val-and-test.csv --fit macro-f1 --out rule.json");
  EXPECT_THAT(expect_rejection("route test.csv --rule rule.json --out rule.json"), HasSubstr("also an input"));
  rule["tau"] = {0.5, 0.5};
  write_json(temp_directory / "rule.json", rule);
  EXPECT_THAT(expect_rejection("route test.csv --rule rule.json --out d.csv"), HasSubstr("wrong length"));
}

}  // namespace
}  // namespace cxrsev
