#include <corpus/reproducer.hpp>

#include <core/files.hpp>
#include <core/json.hpp>

#include "hdf5_file.hpp"

#include <xxhash.h>

#include <cstring>
#include <fstream>
#include <set>

namespace twinstep {
namespace {

namespace fs = std::filesystem;

struct StoredCall {
  CallKind kind = CallKind::forward_backward;
  /// For each tensor, its dataset under /inputs.
  std::map<std::string, std::string> inputs;
  TWINSTEP_FIELDS(kind, inputs)
};

/// A tensor's first values go under its own name, and later ones under "NAME@CALL".
std::vector<StoredCall> name_datasets(const std::vector<Call>& calls) {
  std::vector<StoredCall> stored;
  std::set<std::string> seen;
  for (const Call& call : calls) {
    stored.push_back({call.kind, {}});
    for (const auto& input : call.inputs) {
      const std::string& name = input.first;
      stored.back().inputs[name] =
          seen.insert(name).second ? name : text("{}@{}", name, stored.size());
    }
  }
  return stored;
}

/// Covers all that replay uses, as the documents spell it, so that it is the same in every release.
std::string content_hash(const std::vector<std::string>& documents, const Case& subject) {
  std::uint64_t hash = 0;
  const auto add = [&](const void* data, std::size_t size) { hash = XXH64(data, size, hash); };
  for (const std::string& document : documents) add(document.data(), document.size());
  const std::string settings =
      text("{} {} {}", spell(subject.dtype), subject.seeds.schedule, subject.seeds.arithmetic);
  add(settings.data(), settings.size());
  for (const Call& call : subject.calls) {
    for (const auto& input : call.inputs) {
      // As doubles, since a tool that copies a file may widen its bf16. NaNs have many forms.
      std::vector<double> values = to_doubles(input.second);
      std::replace_if(
          values.begin(), values.end(), [](double x) { return std::isnan(x); }, HUGE_VAL);
      add(values.data(), values.size() * sizeof(double));
    }
  }
  return text("{:016x}", hash);
}

template <class T>
std::string document_of(const T& value) {
  return json::dump(json::from(value));
}

template <class T>
T parse(const std::string& name, const std::string& document) {
  try {
    // No document of ours nests a tenth as deep, and the parser's destructor recurses.
    constexpr int deepest = 64;
    T value{};
    json::read(json::Json::parse(document,
                                 [](int depth, auto, auto&) {
                                   if (depth > deepest) throw UsageError("it nests too deeply");
                                   return true;
                                 }),
               value);
    return value;
  } catch (const std::exception& error) {
    throw std::runtime_error(text("{} is malformed: {}", name, error.what()));
  }
}

constexpr std::pair<const char*, Arrays Evidence::*> evidence_groups[] = {
    {"expected", &Evidence::expected},
    {"actual", &Evidence::actual},
    {"envelope", &Evidence::envelope}};

constexpr std::pair<const char*, std::string Reproducer::*> text_attributes[] = {
    {"target", &Reproducer::target},
    {"twinstep_version", &Reproducer::twinstep_version},
    {"cuda_version", &Reproducer::cuda_version},
    {"device", &Reproducer::device},
    {"device_name", &Reproducer::device_name},
    {"gpu_model", &Reproducer::gpu_model}};

Array read_tensor(const Hdf5Reader& file, const Model& model, const std::string& dataset,
                  const std::string& tensor) {
  const Port* port = find_port(model, tensor);
  if (port == nullptr)
    throw std::runtime_error(text("{} belongs to no tensor of the graph", dataset));
  return file.array(dataset, shape_of(model, *port));
}

void check_choices(const Choices& choices) {
  for (const Choice& choice : choices) {
    const bool option = choice.kind == ChoiceKind::option;
    const double limit = option ? static_cast<double>(choice.labels.size()) : HUGE_VAL;
    if (!(choice.value >= choice.low && choice.value <= choice.high) ||
        (option && choice.low < 0) || choice.high >= limit) {
      throw std::runtime_error(text("the choice '{}' is outside its domain", choice.name));
    }
  }
}

Reproducer read_contents(const Hdf5Reader& file) {
  Reproducer result;
  for (const auto& [name, field] : text_attributes) result.*field = file.text_attribute(name);
  result.seed = file.number_attribute("seed");
  result.modules = parse<std::vector<std::string>>("modules", file.text_attribute("modules"));
  result.failure = parse<Failure>("finding", file.document("finding"));

  Case& subject = result.subject;
  const std::vector<std::string> documents{file.document("graph"), file.document("calls"),
                                           file.document("choices")};
  subject.model = parse<Model>("graph", documents[0]);
  validate(subject.model);
  subject.choices = parse<Choices>("choices", documents[2]);
  check_choices(subject.choices);
  check_choices(subject.model.choices);
  subject.dtype = parse<DType>("dtype", document_of(file.text_attribute("dtype")));
  subject.seeds = {file.number_attribute("schedule_seed"),
                   file.number_attribute("arithmetic_seed")};
  for (const StoredCall& stored : parse<std::vector<StoredCall>>("calls", documents[1])) {
    subject.calls.push_back({stored.kind, {}});
    for (const auto& [tensor, dataset] : stored.inputs) {
      subject.calls.back().inputs[tensor] =
          read_tensor(file, subject.model, "inputs/" + dataset, tensor);
    }
  }
  if (subject.calls.empty()) throw std::runtime_error("it has no calls");
  for (const auto& [group, field] : evidence_groups) {
    for (const std::string& name : file.members(group)) {
      (result.evidence.*field)[name] =
          read_tensor(file, subject.model, text("{}/{}", group, name), name);
    }
  }
  result.edited = file.text_attribute("content_hash") != content_hash(documents, subject);
  return result;
}

std::vector<std::string> case_documents(const Case& subject) {
  return {document_of(subject.model), document_of(name_datasets(subject.calls)),
          document_of(subject.choices)};
}

}  // namespace

void write_reproducer(const fs::path& path, const Reproducer& reproducer) {
  replace_file(path, [&](const fs::path& temporary) {
    const Case& subject = reproducer.subject;
    const std::vector<std::string> documents = case_documents(subject);
    Hdf5Writer file(temporary);
    file.attribute("format", "twinstep reproducer");
    file.attribute("format_version", format_version);
    for (const auto& [name, field] : text_attributes) file.attribute(name, reproducer.*field);
    file.attribute("seed", reproducer.seed);
    file.attribute("reference", subject.model.reference);
    file.attribute("modules", document_of(reproducer.modules));
    file.attribute("dtype", std::string(spell(subject.dtype)));
    file.attribute("schedule_seed", subject.seeds.schedule);
    file.attribute("arithmetic_seed", subject.seeds.arithmetic);
    file.attribute("content_hash", content_hash(documents, subject));
    file.document("graph", documents[0]);
    file.document("calls", documents[1]);
    file.document("choices", documents[2]);
    file.document("finding", document_of(reproducer.failure));
    file.group("inputs");
    const std::vector<StoredCall> calls = name_datasets(subject.calls);
    for (std::size_t call = 0; call < calls.size(); ++call) {
      for (const auto& [tensor, dataset] : calls[call].inputs) {
        file.array("inputs/" + dataset, subject.calls[call].inputs.at(tensor));
      }
    }
    for (const auto& [group, field] : evidence_groups) {
      file.group(group);
      for (const auto& [name, array] : reproducer.evidence.*field)
        file.array(text("{}/{}", group, name), array);
    }
    file.finish();
  });
}

Reproducer read_reproducer(const fs::path& path) {
  const auto refuse = [&](std::string_view problem) {
    return UsageError(text("{} {}", path.string(), problem));
  };
  if (fs::is_directory(path)) throw refuse("is a folder; name one reproducer in it");
  if (!std::ifstream(path))
    throw refuse(text("cannot be read: {}; check the path", std::strerror(errno)));
  constexpr std::string_view remedy = "name a .h5 file that `twinstep run` stored";
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  if (H5Fis_hdf5(path.c_str()) <= 0) throw refuse(text("is not an HDF5 file; {}", remedy));
  std::uint64_t version = 0;
  try {
    const Hdf5Reader file(path);
    if (file.has_attribute("format_version") && file.has_attribute("target")) {
      version = file.number_attribute("format_version");
    }
    if (version == format_version) return read_contents(file);
  } catch (const std::exception& error) {
    throw refuse(text(
        "is truncated or corrupt ({}); copy it again, or find the failure anew with `twinstep run`",
        error.what()));
  }
  if (version == 0) throw refuse(text("is an HDF5 file but no twinstep reproducer; {}", remedy));
  throw refuse(text("has format version {}, and this twinstep reads up to {}; upgrade twinstep",
                    version, format_version));
}

fs::path store_reproducer(const fs::path& corpus, const Reproducer& reproducer) {
  std::string folder = reproducer.target;
  std::replace_if(
      folder.begin(), folder.end(),
      [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
  const std::string hash = content_hash(case_documents(reproducer.subject), reproducer.subject);
  fs::path path = corpus / "findings" / folder /
                  text("{}-{}.h5", spell(reproducer.failure.kind), hash.substr(0, 8));
  write_reproducer(path, reproducer);
  return path;
}

std::vector<fs::path> find_reproducers(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (entry.path().extension() == ".h5" && entry.is_regular_file()) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace twinstep
