#ifndef MESHPLAN_CORE_BASE_ENUM_SET_H_
#define MESHPLAN_CORE_BASE_ENUM_SET_H_

#include <cstdint>
#include <initializer_list>

namespace meshplan {

// A set of enumerators, or of integers, from 0 to 31.
template <typename T>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(std::initializer_list<T> members) {
    for (const T member : members) insert(member);
  }

  constexpr void insert(T member) { bits_ |= Bit(member); }
  constexpr void erase(T member) { bits_ &= ~Bit(member); }
  constexpr bool contains(T member) const { return (bits_ & Bit(member)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr uint32_t bits() const { return bits_; }
  constexpr auto operator<=>(const EnumSet&) const = default;

 private:
  static constexpr uint32_t Bit(T member) {
    return uint32_t{1} << static_cast<int>(member);
  }

  uint32_t bits_ = 0;
};

}  // namespace meshplan

#endif  // MESHPLAN_CORE_BASE_ENUM_SET_H_
