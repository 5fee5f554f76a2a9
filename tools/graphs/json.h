#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/graphs/problem.h"

namespace tideline::graphs {

class JsonValue;

/// Parsed JSON, which may have comments. Unlike the parser's own tree it knows the line of each
/// value, and it is flat, which takes a fraction of the memory.
class JsonDocument {
 public:
  /// Throws a `Problem` if `text` is not JSON or is over a limit.
  explicit JsonDocument(std::string_view text);

  JsonValue root() const;

 private:
  friend class JsonValue;
  class Parser;

  enum class Kind : std::uint8_t { kNull, kScalar, kArray, kObject };
  /// The children of a node follow it, each with its own descendants.
  struct Node {
    Kind kind;
    mutable bool is_known;  // Whether a reader has looked up this member of an object.
    Line line;
    std::uint32_t end;     // The node after its last descendant.
    std::uint32_t offset;  // Where its key, and then its text, is in `strings_`.
    std::uint32_t key_size;
    std::uint32_t text_size;
  };

  std::deque<Node> nodes_;
  std::string strings_;
};

/// A value within a document, which must outlive it. An accessor throws a `Problem` if the value is
/// of another kind.
class JsonValue {
 public:
  Line line() const { return node().line; }
  bool is_array() const { return node().kind == JsonDocument::Kind::kArray; }
  bool is_number() const;
  /// Whether an array or an object has anything in it.
  bool has_children() const { return node().end != index_ + 1; }
  /// The key of an object's member, as the file spells it.
  std::string_view key() const;

  /// Looks up a member of an object, and marks the member as known. Its key may differ in letter
  /// case and in word separators, as "input_files" does from "inputFiles". A member that is null
  /// counts as missing.
  std::optional<JsonValue> find(std::string_view name) const;
  JsonValue at(std::string_view name) const;
  /// The members of an object that no `find` has looked up.
  std::vector<JsonValue> unknown_members() const;

  /// Whether `matches` holds for a key, a string or a number at any depth within this value.
  bool contains_text(const std::function<bool(std::string_view)>& matches) const;

  /// The elements of an array.
  std::vector<JsonValue> items() const;
  /// The elements of a member that is an array, or none if it is missing.
  std::vector<JsonValue> optional_items(std::string_view name) const;

  /// A string or a number as text, so that either can stand for the other.
  std::string_view text() const;
  /// The value as a cost, a size or a speed. See `parse_quantity`.
  double quantity(std::string_view what, std::string_view whose) const;

 private:
  friend class JsonDocument;

  JsonValue(const JsonDocument& document, std::uint32_t index)
      : document_(&document), index_(index) {}

  const JsonDocument::Node& node() const { return document_->nodes_[index_]; }
  std::vector<JsonValue> children() const;
  void expect(JsonDocument::Kind kind, std::string_view description) const;

  const JsonDocument* document_;
  std::uint32_t index_;
};

}  // namespace tideline::graphs
