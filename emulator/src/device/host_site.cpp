#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "code/locations.hpp"
#include "emulator/reporting.hpp"

namespace twinstep::emulator {
namespace {

/// A frame either is the user's, with or without a line, or is passed over.
using Resolution = std::optional<std::string>;

/// Only what is in the file itself counts: a search for separate debug files may go to the network.
int no_separate_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*,
                           GElf_Word, char**) {
  return -1;
}

bool belongs_to_runtime(const void* address) {
  Dl_info own{};
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_fname == nullptr) return true;
  dladdr(reinterpret_cast<const void*>(&belongs_to_runtime), &own);
  const std::string_view path = info.dli_fname;
  return info.dli_fbase == own.dli_fbase || path.find("/stand-ins/") != path.npos ||
         path.starts_with("/lib") || path.starts_with("/usr/lib");
}

Resolution user_line(const char* folder, const char* file, Dwarf_Word line) {
  if (file == nullptr || line == 0) return std::nullopt;
  const std::string path =
      file[0] == '/' || folder == nullptr ? file : std::string(folder) + '/' + file;
  // nvcc generates the stubs that launch kernels.
  if (is_library_path(path) || path.ends_with(".stub.c")) return std::nullopt;
  return path + ':' + std::to_string(line);
}

Resolution inlined_caller(Dwarf_Die* unit, Dwarf_Addr address, const char* folder) {
  Dwarf_Files* files = nullptr;
  Dwarf_Die* innermost = nullptr;
  if (dwarf_getsrcfiles(unit, &files, nullptr) != 0 ||
      dwarf_getscopes(unit, address, &innermost) <= 0)
    return std::nullopt;
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(innermost, &scopes);
  std::free(innermost);
  const std::unique_ptr<Dwarf_Die, void (*)(void*)> owner(scopes, std::free);
  for (int index = 0; index < count; ++index) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    if (dwarf_formudata(dwarf_attr(&scopes[index], DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(&scopes[index], DW_AT_call_line, &attribute), &line) != 0) {
      continue;
    }
    if (Resolution found = user_line(folder, dwarf_filesrc(files, file, nullptr, nullptr), line))
      return found;
  }
  return std::nullopt;
}

class Resolver {
 public:
  Resolution resolve(const void* frame) {
    const std::lock_guard lock(mutex_);
    const auto known = known_.find(frame);
    return known != known_.end() ? known->second : known_[frame] = look_up(frame);
  }

 private:
  Dwfl_Module* find_module(Dwarf_Addr address) {
    if (session_ == nullptr) session_ = dwfl_begin(&callbacks_);
    if (session_ == nullptr) return nullptr;
    dwfl_report_begin(session_);  // Libraries may have been loaded since the last time.
    dwfl_linux_proc_report(session_, getpid());
    dwfl_report_end(session_, nullptr, nullptr);
    return dwfl_addrmodule(session_, address);
  }

  Resolution look_up(const void* frame) {
    if (belongs_to_runtime(frame)) return std::nullopt;
    const auto address = reinterpret_cast<Dwarf_Addr>(frame);
    Dwfl_Module* module = find_module(address);
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = module == nullptr ? nullptr : dwfl_module_addrdie(module, address, &bias);
    Dwfl_Line* entry = unit == nullptr ? nullptr : dwfl_module_getsrc(module, address);
    if (entry == nullptr) return "";
    int line = 0;
    const char* file = dwfl_lineinfo(entry, nullptr, &line, nullptr, nullptr, nullptr);
    const char* folder = dwfl_line_comp_dir(entry);
    // The stub that launches a kernel bears the line of the kernel's definition.
    const char* symbol = dwfl_module_addrname(module, address);
    if (symbol != nullptr &&
        std::string_view(symbol).find("__device_stub_") != std::string_view::npos)
      return std::nullopt;
    if (Resolution found = user_line(folder, file, line)) return found;
    return inlined_caller(unit, address - bias, folder);
  }

  std::mutex mutex_;
  Dwfl_Callbacks callbacks_{dwfl_linux_proc_find_elf, no_separate_debug_file, nullptr, nullptr};
  Dwfl* session_ = nullptr;
  std::unordered_map<const void*, Resolution> known_;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  auto& free_frames = *static_cast<std::span<const void*>*>(argument);
  int interrupted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  if (address == 0) return _URC_END_OF_STACK;
  // A return address may already belong to the next line.
  free_frames.front() = reinterpret_cast<const void*>(interrupted != 0 ? address : address - 1);
  free_frames = free_frames.subspan(1);
  return free_frames.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
}

}  // namespace

HostSite HostSite::here() {
  HostSite site;
  std::span<const void*> free_frames(site.frames_);
  _Unwind_Backtrace(add_frame, &free_frames);
  return site;
}

std::string HostSite::location() const {
  static auto* const resolver = new Resolver;  // Still needed while the program's destructors run.
  for (const void* frame : frames_) {
    if (frame == nullptr) break;
    if (const Resolution found = resolver->resolve(frame)) return *found;
  }
  return {};
}

}  // namespace twinstep::emulator
