#include "tools/graphs/json.h"

#include <cstddef>
#include <iterator>

#include <nlohmann/json.hpp>

#include "tools/graphs/limits.h"
#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

/// How far the parser has read, which the parser does not report.
struct ReadPosition {
  std::uint32_t line_ends = 0;
  /// The line of the last character that was not a line end. The parser reports a number only after
  /// it has read the next character.
  Line line = Line{1};
};

struct CountingIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  CountingIterator& operator++() {
    if (*at++ == '\n') {
      ++read->line_ends;
    } else {
      read->line = Line{read->line_ends + 1};
    }
    return *this;
  }
  bool operator==(const CountingIterator&) const = default;

  std::string_view::const_iterator at;
  ReadPosition* read;
};

}  // namespace

class JsonDocument::Parser final : public nlohmann::json::json_sax_t {
 public:
  Parser(JsonDocument& document, std::string_view text) : document_(document), text_(text) {}

  void run() {
    nlohmann::json::sax_parse(CountingIterator{text_.begin(), &position_},
                              CountingIterator{text_.end(), &position_}, this,
                              nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/true);
  }

  bool null() override { return add(Kind::kNull); }
  bool boolean(bool value) override { return add(Kind::kScalar, value ? "true" : "false"); }
  bool number_integer(std::int64_t n) override { return add(Kind::kScalar, std::to_string(n)); }
  bool number_unsigned(std::uint64_t n) override { return add(Kind::kScalar, std::to_string(n)); }
  bool number_float(double, const std::string& text) override { return add(Kind::kScalar, text); }
  bool string(std::string& text) override { return add(Kind::kScalar, text); }
  bool binary(binary_t&) override { return add(Kind::kNull); }
  bool start_object(std::size_t) override { return open(Kind::kObject); }
  bool end_object() override { return close(); }
  bool start_array(std::size_t) override { return open(Kind::kArray); }
  bool end_array() override { return close(); }
  bool key(std::string& key) override {
    key_ = key;
    return true;
  }

  bool parse_error(std::size_t position, const std::string&,
                   const nlohmann::json::exception& error) override {
    if (position > text_.size()) throw_at(position_.line, "the JSON is cut off");
    // The message is like "[json.exception.parse_error.101] parse error at line 1, column 2: syntax
    // error while parsing value - invalid literal; last read: '...'", and its last part has any
    // length.
    std::string_view reason = error.what();
    const std::size_t dash = reason.find(" - ");
    reason.remove_prefix(dash == std::string_view::npos ? reason.find(' ') + 1 : dash + 3);
    throw_at(position_.line, "invalid JSON: {}", printable(reason.substr(0, 160)));
  }

 private:
  bool add(Kind kind, std::string_view text = {}) {
    if (document_.nodes_.size() == kMaxJsonValues) {
      throw_at(position_.line, "it is over the limit of {} JSON values", kMaxJsonValues);
    }
    // The limit on a file's size keeps these within 32 bits.
    const auto narrow = [](std::size_t size) { return static_cast<std::uint32_t>(size); };
    document_.nodes_.push_back({kind, false, position_.line, narrow(document_.nodes_.size() + 1),
                                narrow(document_.strings_.size()), narrow(key_.size()),
                                narrow(text.size())});
    document_.strings_.append(key_).append(text);
    key_.clear();
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxJsonDepth) {
      throw_at(position_.line, "the JSON is nested deeper than the limit of {}", kMaxJsonDepth);
    }
    open_.push_back(document_.nodes_.size());
    return add(kind);
  }

  bool close() {
    document_.nodes_[open_.back()].end = static_cast<std::uint32_t>(document_.nodes_.size());
    open_.pop_back();
    return true;
  }

  JsonDocument& document_;
  std::string_view text_;
  ReadPosition position_;
  std::string key_;                // The key of the next value.
  std::vector<std::size_t> open_;  // The arrays and objects around the next value.
};

JsonDocument::JsonDocument(std::string_view text) { Parser(*this, text).run(); }

JsonValue JsonDocument::root() const { return {*this, 0}; }

bool JsonValue::is_number() const {
  return node().kind == JsonDocument::Kind::kScalar && parse_number(text());
}

std::optional<JsonValue> JsonValue::find(std::string_view name) const {
  expect(JsonDocument::Kind::kObject, "an object");
  std::optional<JsonValue> found;
  for (JsonValue child(*document_, index_ + 1); child.index_ != node().end;
       child.index_ = child.node().end) {
    if (!is_same_name(child.key(), name) || child.node().kind == JsonDocument::Kind::kNull)
      continue;
    if (found) throw_at(child.line(), "the key {} appears twice in one object", quote(name));
    child.node().is_known = true;
    found = child;
  }
  return found;
}

JsonValue JsonValue::at(std::string_view name) const {
  const std::optional<JsonValue> found = find(name);
  if (!found) throw_at(line(), "the object that starts here has no {}", quote(name));
  return *found;
}

std::vector<JsonValue> JsonValue::unknown_members() const {
  std::vector<JsonValue> members = children();
  std::erase_if(members, [](JsonValue member) { return member.node().is_known; });
  return members;
}

bool JsonValue::contains_text(const std::function<bool(std::string_view)>& matches) const {
  for (JsonValue inner(*document_, index_ + 1); inner.index_ != node().end; ++inner.index_) {
    if (!inner.key().empty() && matches(inner.key())) return true;
    if (inner.node().kind == JsonDocument::Kind::kScalar && matches(inner.text())) return true;
  }
  return false;
}

std::vector<JsonValue> JsonValue::items() const {
  expect(JsonDocument::Kind::kArray, "a list");
  return children();
}

std::vector<JsonValue> JsonValue::optional_items(std::string_view name) const {
  const std::optional<JsonValue> list = find(name);
  return list ? list->items() : std::vector<JsonValue>();
}

std::string_view JsonValue::text() const {
  expect(JsonDocument::Kind::kScalar, "a string or a number");
  return std::string_view(document_->strings_)
      .substr(node().offset + node().key_size, node().text_size);
}

double JsonValue::quantity(std::string_view what, std::string_view whose) const {
  return parse_quantity(text(), line(), what, whose);
}

std::string_view JsonValue::key() const {
  return std::string_view(document_->strings_).substr(node().offset, node().key_size);
}

std::vector<JsonValue> JsonValue::children() const {
  std::vector<JsonValue> children;
  for (std::uint32_t child = index_ + 1; child != node().end; child = children.back().node().end) {
    children.push_back({*document_, child});
  }
  return children;
}

void JsonValue::expect(JsonDocument::Kind kind, std::string_view description) const {
  if (node().kind == kind) return;
  throw_at(line(), "{} must be {}", key().empty() ? "this value" : quote(key()), description);
}

}  // namespace tideline::graphs
