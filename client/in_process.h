#ifndef MESHPLAN_CLIENT_IN_PROCESS_H_
#define MESHPLAN_CLIENT_IN_PROCESS_H_

#include <memory>

#include "client/client.h"
#include "core/base/limits.h"
#include "core/hardware/catalog.h"

namespace meshplan {

// Runs the server's handlers on the caller's thread. `catalog` must outlive it.
std::unique_ptr<Client> InProcessClient(
    const Limits& limits = {},
    const hardware::Catalog& catalog = hardware::Catalog::BuiltIn());

}  // namespace meshplan

#endif  // MESHPLAN_CLIENT_IN_PROCESS_H_
