// What one device gave, and its text file: a heading, the device, a line for each probe, and "end".
#pragma once

#include <map>
#include <string>

#include "probes.hpp"

namespace twinstep::probe {

struct Results {
  std::string device;
  int architecture = 0;
  std::map<std::string, Words> by_probe;
};

/// Runs every family that the device is new enough for.
Results run_probes();

/// Both throw std::runtime_error. A file that is read may lack probes that were added after it.
void write_results(const Results& results, const std::string& path);
Results read_results(const std::string& path);

/// Prints a line for each family. True if every result agrees.
bool compare_results(const Results& first, const Results& second);

}  // namespace twinstep::probe
