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
  TWINSTEP_FIELDS(target, index, failure, evidence)
};

struct CaseResult {
  Judgement judgement;
  Choices choices;  ///< Of a case that failed.
  TWINSTEP_FIELDS(judgement, choices)
};

class Judge {
 public:
  explicit Judge(const Campaign& campaign);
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
