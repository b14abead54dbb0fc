/* Loops, calls, inlining, small structures and register pressure, with every path run once:
   a program to stop in, with variables in every state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct range { long low, high; };
struct entry { char name[8]; long amount; int day; };

static volatile long sink;
static volatile int entries = 12;

__attribute__((noinline)) static void note(long value) { sink = value; }

static inline long clamp(long value, struct range limits) {
  long width = limits.high - limits.low;
  if (value < limits.low)
    return limits.low;
  if (value > limits.high) {
    long excess = value - limits.high;
    note(excess % (width + 1));
    return limits.high;
  }
  return value;
}

static inline unsigned mix(unsigned hash, unsigned char byte) {
  unsigned spare;
  unsigned rotated = hash << 5 | hash >> 27;
  return rotated ^ byte;
}

__attribute__((noinline)) unsigned hash_name(const char *name, unsigned seed) {
  unsigned hash = seed;
  for (const char *at = name; *at; at++)
    hash = mix(hash, *at);
  note(hash);
  return hash;
}

__attribute__((noinline)) void fill(struct entry *book, int count, unsigned seed) {
  for (int index = 0; index < count; index++) {
    struct entry *entry = &book[index];
    snprintf(entry->name, sizeof entry->name, "n%d", index % 5);
    unsigned hash = hash_name(entry->name, seed + index);
    entry->amount = (long)(hash % 200) - 100;
    entry->day = hash / 7 % 30;
  }
}

__attribute__((noinline)) struct range extent(const struct entry *book, int count) {
  struct range found = {book->amount, book->amount};
  for (int index = 1; index < count; index++) {
    long amount = book[index].amount;
    if (amount < found.low)
      found.low = amount;
    if (amount > found.high)
      found.high = amount;
    note(amount);
  }
  return found;
}

__attribute__((noinline)) long settle(struct entry *book, int count, struct range limits, int fee) {
  long credit = 0, debit = 0, fees = 0, largest = 0, streak = 0, best = 0;
  int last_day = -1;
  for (int index = 0; index < count; index++) {
    long amount = clamp(book[index].amount, limits);
    int day = book[index].day;
    if (amount >= 0) {
      credit += amount;
      streak++;
    } else {
      long charge = fee - amount / 10;
      note(charge);
      debit -= amount;
      fees += charge;
      streak = 0;
    }
    if (streak > best)
      best = streak;
    if (labs(amount) > largest)
      largest = labs(amount);
    note(day - last_day);
    last_day = day;
  }
  note(best);
  note(largest);
  return credit - debit - fees;
}

__attribute__((noinline)) void sort(struct entry *book, int count) {
  for (int done = 1; done < count; done++) {
    struct entry moving = book[done];
    int hole = done;
    while (hole > 0 && strcmp(book[hole - 1].name, moving.name) > 0) {
      book[hole] = book[hole - 1];
      hole--;
    }
    book[hole] = moving;
  }
}

__attribute__((noinline)) double spread(const struct entry *book, int count, int unused) {
  double sum = 0, squares = 0;
  for (int index = 0; index < count; index++) {
    double amount = book[index].amount;
    sum += amount;
    squares += amount * amount;
  }
  double mean = sum / count;
  note(mean);
  return squares / count - mean * mean;
}

int main(void) {
  const int fee = 3;
  int count = entries;
  struct entry *book = calloc(count, sizeof *book);
  fill(book, count, 17);
  struct range all = extent(book, count);
  struct range inner = {all.low / 2, all.high / 2};
  sort(book, count);
  long balance = settle(book, count, inner, fee);
  double variance = spread(book, count, fee);
  printf("%ld %f\n", balance, variance);
  free(book);
  return 0;
}
