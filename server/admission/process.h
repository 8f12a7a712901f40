#ifndef MESHPLAN_SERVER_ADMISSION_PROCESS_H_
#define MESHPLAN_SERVER_ADMISSION_PROCESS_H_

#include <cstdint>

namespace meshplan {

// Raises the soft limit on open files to the hard one, and gives it.
int64_t RaiseOpenFileLimit();

// Asks Linux for short time slices for this thread, and those that it starts
// from now on. Since 6.12 such a thread preempts one with longer slices when it
// wakes. Nobody's share of the CPUs changes, and older kernels ignore it.
void ShortenTimeSlices();

}  // namespace meshplan

#endif  // MESHPLAN_SERVER_ADMISSION_PROCESS_H_
