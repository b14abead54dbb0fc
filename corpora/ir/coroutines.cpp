// Exceptions, a coroutine, virtual calls, vectors and 128-bit integers: what C++ adds to IR.
#include <algorithm>
#include <coroutine>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct Generator {
  struct promise_type {
    long current;
    Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(long value) {
      current = value;
      return {};
    }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
  std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Generator fibonacci(int count) {
  long previous = 0, current = 1;
  for (int index = 0; index < count; index++) {
    co_yield current;
    long next = previous + current;
    previous = current;
    current = next;
  }
}

struct Shape {
  virtual ~Shape() = default;
  virtual double area() const = 0;
};

struct Square : Shape {
  double side;
  explicit Square(double side) : side(side) {
    if (side > 50) throw std::range_error("side " + std::to_string(long(side)));
  }
  double area() const override { return side * side; }
};

typedef int Lanes __attribute__((vector_size(16)));

__attribute__((noinline)) unsigned long mix(unsigned long a, unsigned long b, Lanes lanes) {
  unsigned __int128 product = (unsigned __int128)a * b;
  Lanes doubled = lanes + lanes;
  return (unsigned long)(product >> 64) ^ (unsigned long)product ^ doubled[1];
}

int main(int argc, char **) {
  std::vector<std::unique_ptr<Shape>> shapes;
  std::map<std::string, int> failures;
  Generator numbers = fibonacci(11 + argc);
  for (numbers.handle.resume(); !numbers.handle.done(); numbers.handle.resume()) {
    try {
      shapes.push_back(std::make_unique<Square>(numbers.handle.promise().current));
    } catch (const std::exception &error) {
      failures[error.what()]++;
    }
  }
  numbers.handle.destroy();
  std::sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() > b->area(); });
  std::printf("%g %zu %lu\n", shapes[0]->area(), failures.size(), mix(~0ul, 7, Lanes{1, argc, 3, 4}));
}
