#ifndef MESHPLAN_SERVICE_CALL_H_
#define MESHPLAN_SERVICE_CALL_H_

#include "core/base/budget.h"
#include "core/hardware/catalog.h"
#include "service/pager.h"

namespace meshplan {

// What a handler has beside its request. Handlers are pure: the server may stop
// one and run it again elsewhere.
struct Call {
  Budget& budget;
  Pager& pager;
  const hardware::Catalog& catalog;
  int threads;
};

}  // namespace meshplan

#endif  // MESHPLAN_SERVICE_CALL_H_
