// Calls kernel() on each input in the file "inputs", and appends each result to "outputs".
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "lanes.h"

// The array ends where an unreadable page begins, so that going past its end crashes at once.
template <typename T>
T* read_fenced(int64_t n, FILE* file) {
  size_t page = sysconf(_SC_PAGESIZE), bytes = n * sizeof(T), room = (bytes / page + 1) * page;
  char* start = static_cast<char*>(
      mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
  if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE) != 0) _exit(1);
  T* array = reinterpret_cast<T*>(start + room - bytes);
  if (fread(array, 1, bytes, file) != bytes) _exit(1);
  return array;
}

int main() {
  FILE* inputs = fopen("inputs", "rb");
  FILE* outputs = fopen("outputs", "wb");
  for (int64_t n; fread(&n, sizeof n, 1, inputs) == 1;) {
    auto* a = read_fenced<uint8_t>(n, inputs);
    auto* b = read_fenced<uint8_t>(n, inputs);
    auto* x = read_fenced<float>(n, inputs);
    auto* out = read_fenced<float>(n, inputs);
    kernel(a, b, x, out, n);
    fwrite(&n, sizeof n, 1, outputs);
    fwrite(out, sizeof(float), n, outputs);
    fflush(outputs);
  }
}
