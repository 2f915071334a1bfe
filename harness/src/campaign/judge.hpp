// A judge: a process that makes cases, runs them in its workers, and decides.
#pragma once

#include "campaign/settings.hpp"
#include "judge/minimize.hpp"

namespace twinstep {

struct CaseTask {
  std::uint32_t target = 0;
  std::int64_t index = 0;
  /// If set, the case is known to fail so, and is to be shrunk.
  std::optional<Failure> failure;
  Evidence evidence;
  std::vector<std::int64_t> history;
  TWINSTEP_FIELDS(target, index, failure, evidence, history)
};

struct CaseResult {
  Judgement judgement;
  Choices choices;                    ///< Of a case that failed.
  std::vector<std::int64_t> history;  ///< The cases that its process had run before.
  TWINSTEP_FIELDS(judgement, choices, history)
};

class Judge {
 public:
  Judge(const Campaign& campaign, unsigned job);
  ~Judge();
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  void start(const CaseTask& task);
  /// Readable once the task is done.
  int descriptor() const { return channel_->socket(); }
  void pass_on_interrupt() const;

  /// These wait for the task. They throw what the judge threw, and give nothing if it died.
  std::optional<CaseResult> take_result();
  std::optional<Minimized> take_minimized();

 private:
  template <class Result>
  std::optional<Result> take();

  std::optional<Channel> channel_;
  std::optional<Child> child_;
  bool busy_ = false;
};

}  // namespace twinstep
