// The references and targets of the user's modules and of the bundled one.
#pragma once

#include "judge/runner.hpp"

namespace twinstep {

class Catalog {
 public:
  /// Throws UsageError for a module that does not load, and for a name that is defined twice.
  /// A user's name hides a bundled one, so that a later release cannot break a module.
  explicit Catalog(const std::vector<std::string>& modules);

  /// The targets that the patterns match. With none: the modules' own, or else the bundled ones.
  /// `reference`, if given, takes the place of each target's own.
  std::vector<LocatedTarget> select(const std::vector<std::string>& patterns,
                                    const std::string& reference) const;

  /// For replay, which needs no reference. `remedy` is added if the name is unknown.
  LocatedTarget find(const std::string& name, std::string_view remedy) const;
  /// Nothing if no module defines it.
  std::optional<std::string> reference_module(const LocatedTarget& target) const;

 private:
  struct LocatedReference : abi::ReferenceEntry {
    std::string module;
  };
  void add(const std::string& module, bool bundled);

  std::vector<LocatedTarget> targets_;
  std::vector<LocatedReference> references_;
  std::size_t own_targets_ = 0;
  bool has_modules_;
};

}  // namespace twinstep
