// The program that `doctor` runs on two devices. Here the second device is another arithmetic seed.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "commands.hpp"

namespace {

const std::string probe = "'" PROBE "' ";

class Probe : public testing::Test {
 protected:
  ~Probe() override {
    std::remove(first.c_str());
    std::remove(second.c_str());
  }

  static void write(const std::string& path, const std::string& settings) {
    const Outcome outcome = run_on_emulator(settings, probe + "--write " + path);
    EXPECT_EQ(outcome.status, 0) << outcome.printed;
    EXPECT_FALSE(outcome.has(R"("event":"report")")) << outcome.printed;
  }

  std::string contents() const {
    std::ostringstream text;
    text << std::ifstream(first).rdbuf();
    return text.str();
  }

  Outcome compare() const { return run_command(probe + "--compare " + first + " " + second); }

  Outcome compare_with(const std::string& text) const {
    std::ofstream(second) << text;
    return compare();
  }

  /// The first file, with `change` added to the last result of a probe.
  std::string changed(const std::string& name, std::uint64_t change) const {
    std::string text = contents();
    const std::size_t end = text.find(" \n", text.find(name + '\t'));
    const std::size_t start = text.rfind(' ', end - 1) + 1;
    std::ostringstream number;
    number << std::hex << std::stoull(text.substr(start, end - start), nullptr, 16) + change;
    return text.replace(start, end - start, number.str());
  }

  const std::string first = testing::TempDir() + "probe-" + std::to_string(getpid());
  const std::string second = first + "-other";
};

TEST_F(Probe, TwoSeedsDifferOnlyAsTheIsaAllows) {
  write(first, "TWINSTEP_GPU_MODEL=h100 TWINSTEP_ARITHMETIC_SEED=1");
  write(second, "TWINSTEP_GPU_MODEL=h100 TWINSTEP_ARITHMETIC_SEED=2 TWINSTEP_SCHEDULE_SEED=2");
  const Outcome outcome = compare();
  EXPECT_EQ(outcome.status, 0) << outcome.printed;
  EXPECT_EQ(std::count(outcome.printed.begin(), outcome.printed.end(), '\n'), 18);
  EXPECT_FALSE(outcome.has("not compared"));
  EXPECT_NE(run_command("cmp " + first + " " + second).status, 0);
}

TEST_F(Probe, AResultBeyondItsRuleIsNamed) {
  write(first, "");
  Outcome outcome = compare_with(changed("mul.hi.s32 r32, x32, y32", 1));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(outcome.has("integers        DIFFERS in 1 of")) << outcome.printed;
  EXPECT_TRUE(outcome.has("'mul.hi.s32 r32, x32, y32'"));
  EXPECT_TRUE(outcome.has("sm_89           not compared"));
  EXPECT_EQ(compare_with(changed("div.full.f32 r32, x32, y32", 2)).status, 0);
  EXPECT_EQ(compare_with(changed("div.full.f32 r32, x32, y32", 20)).status, 1);
}

TEST_F(Probe, ADamagedFileIsAnErrorAndNotADifference) {
  write(first, "");
  const std::string text = contents();
  const std::size_t line_start = text.find('\n', text.size() / 2) + 1;
  for (const auto& [damaged, cause] : {std::pair{text.substr(0, line_start - 3), "is damaged"},
                                       {text.substr(0, line_start), "is incomplete"},
                                       {"hello\n", "was not written by"}}) {
    const Outcome outcome = compare_with(damaged);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(outcome.has(cause)) << outcome.printed;
  }
  EXPECT_EQ(run_command(probe + "--compare " + first).status, 2);
}

}  // namespace
