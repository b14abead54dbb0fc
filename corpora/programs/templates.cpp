// Overloads, templates, lambdas and packs: what makes C++ functions hard to pair across compilers.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

volatile long sink;

namespace geometry {
template <class T, unsigned long N> struct Vector {
  T parts[N];
  T dot(const Vector &other) const {
    T sum = 0;
    for (unsigned long i = 0; i < N; i++) {
      T product = parts[i] * other.parts[i];
      sum += product;
    }
    return sum;
  }
  Vector operator|(const Vector &other) const {
    Vector larger;
    for (unsigned long i = 0; i < N; i++)
      larger.parts[i] = std::max(parts[i], other.parts[i]);
    return larger;
  }
  template <class U> Vector<U, N> cast() const {
    Vector<U, N> result;
    for (unsigned long i = 0; i < N; i++)
      result.parts[i] = static_cast<U>(parts[i]);
    return result;
  }
};

template <class T, unsigned long N> __attribute__((noinline)) Vector<T, N> ramp(T first, T step) {
  Vector<T, N> result;
  T next = first;
  for (T &part : result.parts) {
    part = next;
    next += step;
  }
  return result;
}
} // namespace geometry

namespace {
__attribute__((noinline)) long weigh(int count) {
  long weight = count * 3L;
  sink = weight;
  return weight + sink;
}

__attribute__((noinline)) long weigh(const std::string &text) {
  long weight = 0;
  for (char letter : text)
    weight = weight * 31 + letter;
  return weight;
}

__attribute__((noinline)) long weigh(double mass, double scale) {
  double weight = mass * scale;
  sink = static_cast<long>(weight);
  return sink;
}

template <class Key, class Value> class Ledger {
public:
  explicit Ledger(Value opening) : opening_(opening) { sink = 1; }
  ~Ledger() { sink = static_cast<long>(entries_.size()); }
  __attribute__((noinline)) void add(const Key &key, Value amount) {
    auto inserted = entries_.emplace(key, opening_);
    Value &balance = inserted.first->second;
    balance += amount;
  }
  template <class Visit> __attribute__((noinline)) void each(Visit visit) const {
    for (const auto &entry : entries_)
      visit(entry.first, entry.second);
  }

private:
  std::map<Key, Value> entries_;
  Value opening_;
};
} // namespace

template <class... Parts> __attribute__((noinline)) long total(long start, Parts... parts) {
  long sum = (start + ... + static_cast<long>(parts));
  sink = sum;
  return sum;
}

template <class T, class Less> __attribute__((noinline)) T median(std::vector<T> values, Less less) {
  std::sort(values.begin(), values.end(), less);
  unsigned long middle = values.size() / 2;
  T found = values[middle];
  sink = static_cast<long>(found);
  return found;
}

template <class T> __attribute__((noinline)) long exercise(T seed) {
  auto a = geometry::ramp<T, 5>(seed, 2);
  auto b = geometry::ramp<T, 5>(3, seed);
  auto wide = (a | b).template cast<double>();
  std::vector<T> values(a.parts, a.parts + 5);
  T low = median(values, [](T left, T right) { return left < right; });
  T high = median(values, [](T first, T second) { return first > second; });
  return total(weigh(wide.dot(wide), 0.5), low, high, a.dot(b));
}

int main(int argc, char **argv) {
  int seed = argc > 1 ? std::atoi(argv[1]) : 4;
  Ledger<std::string, long> byName(10);
  Ledger<unsigned long, double> byNumber(0.5);
  for (int round = 0; round < seed; round++) {
    long amount = exercise<long>(round) + exercise<unsigned short>(round) + exercise<float>(round);
    byName.add(std::to_string(round % 3), amount);
    byNumber.add(round % 2, weigh(round));
  }
  byName.each([](const std::string &name, long balance) { std::printf("%ld %ld\n", weigh(name), balance); });
  byNumber.each([](unsigned long number, double balance) { std::printf("%lu %f\n", number, balance); });
  return total(0, seed) == 0;
}
