// A call to memcpy costs more than a short piece does, but a move of a fixed size is one
// instruction. A move may run past the end of its piece, since the next one writes over the excess.
#pragma once

#include <cstring>

#include "../parallel.h"

namespace kitlib {

// Fills most of the whole rows among these bytes of the result, and returns the bytes that it did.
// It does none if the pieces are long.
Range copy_short_pieces(char* out, const char* x, const auto& plan, Range bytes) {
  constexpr int64_t kMove = 16, kShortPiece = 128;
  const int64_t in_row = plan.in_row, out_row = plan.out_row;
  // The excess of the last rows would not be overwritten, and may land in another thread's part.
  const int64_t margin = (kMove - 1) / std::min(in_row, out_row) + 1;
  const Range rows{at::divup(bytes.begin, out_row), bytes.end / out_row - margin};
  if (rows.size() < 8 || out_row > kShortPiece * std::ssize(plan.pieces)) {
    return {bytes.begin, bytes.begin};
  }

  c10::SmallVector<std::pair<int64_t, int64_t>, 16> moves;
  for (const auto& piece : plan.pieces) {
    for (int64_t done = 0; done < piece.length; done += kMove) {
      moves.emplace_back(piece.from + done, piece.to + done);
    }
  }
  const c10::ArrayRef<std::pair<int64_t, int64_t>> each_move = moves;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (const auto& [from, to] : each_move) {
      std::memcpy(out + row * out_row + to, x + row * in_row + from, kMove);
    }
  }
  return {rows.begin * out_row, rows.end * out_row};
}

} // namespace kitlib
