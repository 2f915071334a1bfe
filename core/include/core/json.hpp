// Records as JSON, by their field names. Only the libraries that write files include this.
#pragma once

#include <core/errors.hpp>
#include <core/text.hpp>
#include <core/wire.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace twinstep::json {

using Json = nlohmann::ordered_json;

template <class T>
concept Optional = requires(T value) {
  value.has_value();
};

template <class T>
concept Dictionary = requires {
  typename T::mapped_type;
};

/// Calls `visit(name, field)` for each field of a record.
template <class T, class Visitor>
void for_each_field(T& record, Visitor visit) {
  std::string_view names = T::field_names;
  const auto next_name = [&] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 2));
    return std::string(name);
  };
  record.visit_fields([&](auto&... fields) { (visit(next_name(), fields), ...); });
}

/// JSON has no NaN or infinity, so those become strings.
template <class T>
Json from(const T& value) {
  if constexpr (Record<T>) {
    Json object = Json::object();
    for_each_field(value,
                   [&](const std::string& name, const auto& field) { object[name] = from(field); });
    return object;
  } else if constexpr (Represented<T>) {
    return from(stand_in(value));
  } else if constexpr (Spelled<T>) {
    return spell(value);
  } else if constexpr (Optional<T>) {
    return value ? from(*value) : Json();
  } else if constexpr (Dictionary<T>) {
    Json object = Json::object();
    for (const auto& [name, item] : value) object[name] = from(item);
    return object;
  } else if constexpr (wire::List<T> && !std::is_same_v<T, std::string>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(from(item));
    return list;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(value) ? Json(value)
                                : Json(std::isnan(value) ? "nan"
                                       : value > 0       ? "inf"
                                                         : "-inf");
  } else {
    return value;
  }
}

/// A missing field keeps its default, and an unknown one is ignored.
template <class T>
void read(const Json& source, T& value) {
  if constexpr (Record<T>) {
    if (!source.is_object()) throw UsageError("an object is missing");
    for_each_field(value, [&](const std::string& name, auto& field) {
      if (source.contains(name)) read(source[name], field);
    });
  } else if constexpr (Represented<T>) {
    decltype(stand_in(value)) stored{};
    read(source, stored);
    restore(value, stored);
  } else if constexpr (Spelled<T>) {
    const std::optional<T> found = parse_spelling<T>(source.get<std::string>());
    if (!found) throw UsageError(text("{} is unknown", source.dump()));
    value = *found;
  } else if constexpr (Optional<T>) {
    if (!source.is_null()) read(source, value.emplace());
  } else if constexpr (Dictionary<T>) {
    for (const auto& entry : source.items()) read(entry.value(), value[entry.key()]);
  } else if constexpr (wire::List<T> && !std::is_same_v<T, std::string>) {
    value.clear();
    for (const Json& entry : source) {
      typename T::value_type item{};
      read(entry, item);
      value.push_back(item);
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    value = source.is_string() ? std::stod(source.get<std::string>()) : source.get<T>();
  } else {
    value = source.get<T>();
  }
}

/// What a target printed need not be UTF-8.
inline std::string dump(const Json& document, int indent = -1) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace twinstep::json
