// A case as a group of an HDF5 file.
#pragma once

#include <core/case.hpp>

#include "hdf5_file.hpp"

namespace twinstep {

/// `prefix` is empty for the root, and otherwise ends in a slash. The dtype and the seeds are not
/// among what is written, and the earlier cases are not.
void write_case(Hdf5Writer& file, const std::string& prefix, const Case& subject);

/// Also returns the documents as the file spells them.
std::vector<std::string> read_case(const Hdf5Reader& file, const std::string& prefix,
                                   Case& subject);

/// The documents that `write_case` writes.
std::vector<std::string> case_documents(const Case& subject);

/// A tensor that has its shape in one of the case's graphs.
Array read_tensor(const Hdf5Reader& file, const Case& subject, const std::string& dataset,
                  const std::string& tensor);

}  // namespace twinstep
