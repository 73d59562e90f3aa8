// Dividing an index_add between threads, so that no two write to one place.
#pragma once

#include <c10/core/CPUAllocator.h>

#include "../parallel.h"

namespace kitlib {

// Cuts the problem into jobs and runs them, each with float32 scratch of its size if `widens`.
inline void run_jobs(
    const Problem& p, int64_t element_size, bool widens,
    c10::function_ref<void(const Job&, float*)> run) {
  int64_t threads = useful_threads(p.slices * (p.rows + p.n) * p.width);
  // Slices share nothing, so they are cut only as far as it takes to employ every thread.
  int64_t parts = p.slices >= 4 * threads ? 1 : threads / std::gcd(p.slices, threads);
  // Where the indexed dim is the innermost in memory, as channels-last's channels are, each cache
  // line of the source serves many rows. So a job takes few columns, whose lines stay in the cache.
  const bool is_transposed =
      p.column_stride > std::max<int64_t>(p.row_stride, 1) && p.width >= 32 * parts;
  if (is_transposed) parts *= at::divup(p.width, parts * std::max<int64_t>(64, 8192 / (p.n + 1)));
  // Long rows are also cut across where there are too few of them to share.
  const bool by_columns = is_transposed ||
      (parts > 1 && p.rows < 16 * parts && p.width * element_size >= 2048 * parts);
  // Threads that own little would fight over cache lines, and spend their time on sifting.
  const int64_t slice_size = p.rows * p.width;
  const int64_t least_bytes = p.width > 1 ? 512 : p.n < p.rows / 4 ? 16384 : 131072;
  parts = std::clamp<int64_t>(slice_size * element_size / least_bytes, 1, parts);
  // The float32 sums must not outweigh the inputs.
  const bool sums_are_heavy =
      2 * p.rows * std::min(p.slices, 4 * threads) > p.slices * (p.rows + p.n);
  if (widens && sums_are_heavy && slice_size > 16384) parts *= 2;
  // A part that fits the L2 cache is copied, added to and rounded in one trip to main memory. But
  // each part sifts the whole index.
  const int64_t sum_size = widens ? sizeof(float) : element_size;
  const int64_t cached_parts = std::min(slice_size * sum_size >> 18, slice_size / (2 * p.n + 1));
  if (!is_transposed && cached_parts > 2 * parts) parts *= cached_parts / parts;
  parts = std::min(parts, by_columns ? p.width : p.rows);
  // Small slices are taken together, as many as stay in the L1 cache.
  const int64_t wanted = std::max<int64_t>(p.width == 1 ? 4 : 1, 4096 / slice_size / 4 * 4);
  const int64_t group = parts > 1 ? 1 : std::min(wanted, at::divup(p.slices, threads));
  const int64_t jobs = at::divup(p.slices, group) * parts;
  threads = std::min(threads, jobs);

  const auto job_numbered = [&](int64_t number) {
    const int64_t slice = number / parts * group;
    Job job{{slice, std::min(slice + group, p.slices)}, {0, p.rows}, {0, p.width}};
    Range& cut = by_columns ? job.columns : job.rows;
    cut = cut.part(number % parts, parts);
    return job;
  };
  const int64_t room = group * job_numbered(0).rows.size() * job_numbered(0).columns.size() + 32;
  // Not huge pages: a short index touches little of it.
  const c10::DataPtr scratch =
      widens ? c10::GetCPUAllocator()->allocate(threads * room * sizeof(float)) : c10::DataPtr();
  auto* sums = static_cast<float*>(scratch.get());
  run_tasks(threads, [&](int64_t thread) {
    const Range mine = Range{0, jobs}.part(thread, threads);
    for (int64_t number = mine.begin; number < mine.end; ++number) {
      const Job job = job_numbered(number);
      if (job.rows.size() == 0 || job.columns.size() == 0) continue;
      run(job, widens ? sums + thread * room : sums);
    }
  });
}

// Calls run(offset in the tensor, offset in the job's scratch, length) for each contiguous stretch.
inline void for_each_stretch(
    const Problem& p, const Job& job, c10::function_ref<void(int64_t, int64_t, int64_t)> run) {
  const int64_t first = (job.slices.begin * p.rows + job.rows.begin) * p.width + job.columns.begin;
  const int64_t rows = job.slices.size() * job.rows.size(), width = job.columns.size();
  if (width == p.width) return run(first, 0, rows * width);
  for (int64_t row = 0; row < rows; ++row) run(first + row * p.width, row * width, width);
}

} // namespace kitlib
