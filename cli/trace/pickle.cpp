#include "trace/pickle.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "output/format.hpp"
#include "output/words.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

/// As Python's pickletools names them.
enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binunicode = 'X',
  binstring = 'T',
  short_binstring = 'U',
  empty_tuple = ')',
  empty_list = ']',
  empty_dict = '}',
  append = 'a',
  appends = 'e',
  setitem = 's',
  setitems = 'u',
  tuple = 't',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  global = 'c',
  inst = 'i',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

struct PickleEnded {};

}  // namespace

class Pickle::Loader {
 public:
  Loader(Pickle& pickle, Input& input) : pickle_{pickle}, input_{input} { pickle.nodes_.push_back({}); }

  void load() {
    try {
      while (run(static_cast<Opcode>(take_integer(1)))) {
      }
      pickle_.root_ = top();
      // Reading to the end makes zlib verify the gzip checksum.
      if (!input_.only_padding_remains()) refuse("more follows its end");
    } catch (const PickleEnded&) {
      salvage();
    }
  }

 private:
  /// Returns false at the end.
  bool run(Opcode opcode) {
    switch (opcode) {
      using enum Opcode;
      case long_binget:
        push(recall(take_integer(4)));
        break;
      case binget:
        push(recall(take_integer(1)));
        break;
      case memoize:
        remember(memo_.size());
        break;
      case binput:
        remember(take_integer(1));
        break;
      case long_binput:
        remember(take_integer(4));
        break;
      case mark:
        begin_mark();
        break;
      case binint1:
        push_node({take_integer(1), 0, Type::number});
        break;
      case binint2:
        push_node({take_integer(2), 0, Type::number});
        break;
      case binint:
        push_signed(take(4));
        break;
      case long1:
        push_signed(take(take_integer(1)));
        break;
      case binfloat:
        take(8);
        [[fallthrough]];
      case none:
      case newtrue:
      case newfalse:
        push(Pickle::none);
        break;
      case short_binunicode:
      case short_binbytes:
      case short_binstring:
        push_text(take_integer(1));
        break;
      case binunicode:
      case binbytes:
      case binstring:
        push_text(take_integer(4));
        break;
      case binunicode8:
      case binbytes8:
      case bytearray8:
        push_text(take_integer(8));
        break;
      case empty_list:
      case empty_tuple:
      case empty_set:
        push_node({.type = Type::list});
        break;
      case empty_dict:
        push_node({.type = Type::dictionary});
        break;
      case tuple1:
        make_tuple(last(1));
        break;
      case tuple2:
        make_tuple(last(2));
        break;
      case tuple3:
        make_tuple(last(3));
        break;
      case tuple:
      case frozenset:
        make_tuple(end_mark());
        break;
      case append:
        hand_over(last(1), Type::list);
        break;
      case appends:
      case additems:
        hand_over(end_mark(), Type::list);
        break;
      case setitem:
        hand_over(last(2), Type::dictionary);
        break;
      case setitems:
        hand_over(end_mark(), Type::dictionary);
        break;
      case pop:
        stack_.resize(last(1));
        break;
      case pop_mark:
        stack_.resize(end_mark());
        break;
      case proto:
        check_protocol(take_integer(1));
        break;
      case frame:
        take(8);
        break;
      case stop:
        return false;
      default:
        refuse_opcode(opcode);
    }
    return true;
  }

  std::string_view take(std::size_t count) {
    const std::string_view ahead = input_.peek(count);
    if (ahead.size() < count) throw PickleEnded{};
    input_.skip(count);
    return {ahead.data(), count};
  }

  static std::uint64_t little_endian(std::string_view bytes) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
      value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    return value;
  }

  std::uint64_t take_integer(std::size_t bytes) { return little_endian(take(bytes)); }

  void push(Value value) {
    if (stack_.size() == limits::loose_pickle_values) refuse("over a million values wait for a container");
    stack_.push_back(value);
  }

  Value add_node(const Node& node) {
    if (pickle_.nodes_.size() == UINT32_MAX) refuse("it has 2^32 values");
    pickle_.nodes_.push_back(node);
    return static_cast<Value>(pickle_.nodes_.size() - 1);
  }

  void push_node(const Node& node) { push(add_node(node)); }

  void push_signed(std::string_view bytes) {
    const bool negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    if (bytes.size() == 9 && bytes.back() == 0) bytes.remove_suffix(1);
    if (negative || bytes.size() > 8) return push(Pickle::none);
    push_node({little_endian(bytes), 0, Type::number});
  }

  void push_text(std::uint64_t length) {
    if (length > limits::value_bytes) refuse("a string is longer than 16 MiB");
    const std::string_view text = take(length);
    const std::size_t start = pickle_.letters_.size();
    pickle_.letters_.resize(start + length);
    std::copy(text.begin(), text.end(), pickle_.letters_.begin() + start);
    push_node({start, static_cast<std::uint32_t>(length), Type::text});
  }

  /// Where the top `count` values begin. Those under a mark are out of reach.
  [[nodiscard]] std::size_t last(std::size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back()))
      refuse("an instruction lacks its values");
    return stack_.size() - count;
  }

  [[nodiscard]] Value top() const { return stack_[last(1)]; }

  void begin_mark() {
    if (marks_.size() == limits::nesting) refuse(text_of("it is nested more than {} deep", limits::nesting));
    marks_.push_back(stack_.size());
  }

  std::size_t end_mark() {
    if (marks_.empty()) refuse("an instruction lacks its mark");
    const std::size_t first = marks_.back();
    marks_.pop_back();
    return first;
  }

  void remember(std::uint64_t slot) {
    // Python numbers them in order, from 0 or from 1.
    if (slot > memo_.size() + 1) refuse("it numbers its shared values out of order");
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
  }

  [[nodiscard]] Value recall(std::uint64_t slot) const {
    if (slot >= memo_.size()) refuse("it refers to a value that it has not made");
    return memo_[slot];
  }

  void make_tuple(std::size_t first) {
    const Value tuple = add_node({.type = Type::list});
    move_into(tuple, first);
    push(tuple);
  }

  /// Gives the values from `first` on to the container under them.
  void hand_over(std::size_t first, Type type) {
    const std::size_t count = stack_.size() - first;
    const Value container = stack_[last(count + 1)];
    if (pickle_.nodes_[container].type != type || (type == Type::dictionary && count % 2 != 0)) {
      refuse("it adds items to what cannot take them");
    }
    move_into(container, first);
  }

  /// A long list is filled in batches, between which other containers are. So it moves when it outgrows its
  /// place, to one with room to spare.
  void move_into(Value container, std::size_t first) {
    Node& node = pickle_.nodes_[container];
    Sequence<Value>& items = pickle_.items_;
    const std::size_t size = node.size + (stack_.size() - first);
    if (size > INT32_MAX) refuse("a container has 2^31 items");
    if (size > (node.has_spare_room ? std::bit_ceil(node.size) : node.size)) {
      const std::size_t start = items.size();
      node.has_spare_room = node.size > 0;
      items.resize(start + (node.has_spare_room ? std::bit_ceil(size) : size));
      std::copy_n(items.begin() + node.datum, node.size, items.begin() + start);
      node.datum = start;
    }
    std::copy(stack_.begin() + first, stack_.end(), items.begin() + node.datum + node.size);
    node.size = static_cast<std::uint32_t>(size);
    stack_.resize(first);
  }

  /// Closes the containers that the cut left open, from the innermost out.
  void salvage() {
    pickle_.cut_short_ = true;
    while (!marks_.empty()) {
      const std::size_t first = end_mark();
      if (first > (marks_.empty() ? 0 : marks_.back())) close(first);
    }
    if (stack_.empty()) return;
    close(1);
    pickle_.root_ = stack_[0];
  }

  /// Gives the values from `first` on to the one before them, as far as it can take them.
  void close(std::size_t first) {
    const auto type_at = [&](std::size_t place) { return pickle_.nodes_[stack_[place]].type; };
    // An only item follows its list with no mark, so it may be what is on top.
    while (stack_.size() >= first + 2 && type_at(stack_.size() - 2) == Type::list &&
           pickle_.nodes_[stack_[stack_.size() - 2]].size == 0 && type_at(stack_.size() - 1) >= Type::list &&
           (type_at(first - 1) == Type::dictionary || type_at(stack_.size() - 1) == Type::dictionary)) {
      move_into(stack_[stack_.size() - 2], stack_.size() - 1);
    }
    if (type_at(first - 1) == Type::dictionary) stack_.resize(stack_.size() - (stack_.size() - first) % 2);
    if (type_at(first - 1) >= Type::list) move_into(stack_[first - 1], first);
    stack_.resize(first);
  }

  void check_protocol(std::uint64_t protocol) const {
    if (protocol > 5)
      input_.refuse(text_of("the pickle is of protocol {}; save it with protocol 5 or less", protocol));
  }

  [[noreturn]] void refuse_opcode(Opcode opcode) {
    std::string name;
    if (opcode == Opcode::stack_global)
      name = text_of("{}.{}", pickle_.text(stack_[last(2)]), pickle_.text(top()));
    if (opcode == Opcode::global || opcode == Opcode::inst) {
      name = input_.peek(100).substr(0, 100);
      if (const std::size_t end = name.find('\n'); end != std::string::npos) name[end] = '.';
      name.resize(std::min(name.find('\n'), name.size()));
    }
    if (static_cast<int>(opcode) == 0 && input_.only_padding_remains()) throw PickleEnded{};
    if (name.empty())
      refuse(text_of("instruction {:#04x} does not build plain data", static_cast<int>(opcode)));
    input_.refuse(
        text_of("the pickle asks to run Python's {}, and nothing in a trace is ever run; a PyTorch "
                "memory snapshot holds plain data alone",
                in_quotes(name)));
  }

  [[noreturn, gnu::cold]] void refuse(std::string_view cause) const {
    input_.refuse(text_of("the pickle is damaged, or is not a PyTorch memory snapshot: {}", cause));
  }

  Pickle& pickle_;
  Input& input_;
  Sequence<Value> stack_;
  Sequence<Value> memo_;
  std::vector<std::size_t> marks_;
};

Pickle::Pickle(Input& input) {
  Loader{*this, input}.load();
}

Pickle::Value Pickle::member(Value value, std::string_view key) const {
  // A snapshot's dictionaries have a dozen keys. The bound keeps a huge one that is shared from taking long.
  constexpr std::size_t max_keys = 64;
  const std::span<const Value> pairs = contents(value, Type::dictionary);
  for (std::size_t i = 0; i < std::min(pairs.size(), 2 * max_keys); i += 2) {
    if (text(pairs[i]) == key) return pairs[i + 1];
  }
  return none;
}

}  // namespace forebay::cli
