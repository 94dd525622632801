#include <forebay/check.hpp>

#include "c_api/guard.hpp"

using namespace forebay::detail;

forebay_status forebay_checking(int* out) {
  return produce(out, [] { return forebay::checking() ? 1 : 0; });
}

forebay_status forebay_take_findings(void (*visit)(const forebay_finding* finding, void* arg), void* arg,
                                     size_t* count) {
  return guarded([&] {
    if (count != nullptr) *count = 0;
    const std::vector<forebay::Finding> findings = forebay::take_findings();
    if (count != nullptr) *count = findings.size();
    if (visit == nullptr) return;
    for (const forebay::Finding& each : findings) {
      const forebay_finding finding{static_cast<forebay_finding_kind>(each.kind), each.label.data(),
                                    each.bytes, each.report.c_str()};
      visit(&finding, arg);
    }
  });
}
