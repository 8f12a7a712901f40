#ifndef MESHPLAN_CORE_HARDWARE_COLLECTIVE_H_
#define MESHPLAN_CORE_HARDWARE_COLLECTIVE_H_

namespace meshplan::hardware {

// The one cost model of collectives, for resharding and for training steps.

enum class Collective {
  kSlice,  // Each device keeps a part of what it has.
  kAllGather,
  kAllToAll,
  kPermute,
  kReduceScatter,
  kAllReduce
};

// What a device receives, over its local size before, in a group of `k`. In a
// ring it gets one piece from each of the k - 1 others; an all-reduce is a
// reduce-scatter and an all-gather.
constexpr double ReceivedShare(Collective kind, double k) {
  switch (kind) {
    case Collective::kAllGather:
      return k - 1;
    case Collective::kAllToAll:
    case Collective::kReduceScatter:
      return (k - 1) / k;
    case Collective::kAllReduce:
      return 2 * (k - 1) / k;
    case Collective::kPermute:
      return 1;
    case Collective::kSlice:
      break;
  }
  return 0;
}

// How fast the devices of a group talk.
struct Link {
  double bytes_per_second = 0;
  double latency_seconds = 0;

  // Of `count` collectives that start from `local_bytes` in all.
  double Seconds(Collective kind, double k, double local_bytes,
                 double count = 1) const {
    return count * latency_seconds +
           local_bytes * ReceivedShare(kind, k) / bytes_per_second;
  }
};

}  // namespace meshplan::hardware

#endif  // MESHPLAN_CORE_HARDWARE_COLLECTIVE_H_
