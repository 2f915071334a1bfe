// The statements of one function.
#include <tuple>

#include "ptx/error.hpp"
#include "ptx/grammar.hpp"

namespace twinstep::emulator::ptx {
namespace {

class BodyParser {
 public:
  explicit BodyParser(std::string_view text) : lexer_(text) {}

  Body parse() && {
    while (!lexer_.at_end()) {
      if (lexer_.accept("{")) {
        add(Statement::Kind::open);
      } else if (lexer_.accept("}")) {
        add(Statement::Kind::close);
      } else if (lexer_.peek().kind == Token::Kind::directive) {
        parse_directive();
      } else if (!lexer_.accept(";")) {
        parse_label_or_instruction();
      }
    }
    return std::move(body_);
  }

 private:
  using Place = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

  Statement& add(Statement::Kind kind) {
    Statement& statement = body_.statements.emplace_back();
    statement.kind = kind;
    statement.position = static_cast<int>(body_.positions.size()) - 1;
    return statement;
  }

  Place parse_place() {
    const std::uint32_t file = parse_count(lexer_);
    const std::uint32_t line = parse_count(lexer_);
    return {file, line, parse_count(lexer_)};
  }

  int add_position(const Place& place, int inlined_at) {
    const auto [file, line, column] = place;
    body_.positions.push_back({file, line, column, inlined_at});
    return latest_[place] = static_cast<int>(body_.positions.size()) - 1;
  }

  /// `inlined_at` gives only the caller's place. The latest `.loc` there says what called that.
  void parse_position() {
    const Place place = parse_place();
    int inlined_at = -1;
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        const Place caller = parse_place();
        const auto known = latest_.find(caller);
        inlined_at = known != latest_.end() ? known->second : add_position(caller, -1);
      } else {
        lexer_.expect("function_name");
        lexer_.next();
        if (lexer_.accept("+")) parse_count(lexer_);
      }
    }
    add_position(place, inlined_at);
  }

  void parse_directive() {
    if (lexer_.accept(".loc")) return parse_position();
    if (lexer_.accept(".pragma")) return lexer_.skip_statement();
    const bool external = lexer_.accept(".extern");
    Variable head = parse_variable_head(lexer_);
    head.external = external;
    do {
      add(Statement::Kind::declaration).variable = body_.variables.size();
      body_.variables.push_back(parse_declarator(lexer_, head));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parse_label(std::string_view name) {
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      return lexer_.skip_statement();
    }
    const bool targets = lexer_.accept(".branchtargets");
    Statement& statement = add(targets ? Statement::Kind::targets : Statement::Kind::label);
    statement.text = name;
    if (targets) statement.operands = parse_operands(";", false, 0);
  }

  void parse_label_or_instruction() {
    std::string_view guard;
    bool negated = false;
    if (lexer_.accept("@")) {
      negated = lexer_.accept("!");
      guard = lexer_.expect(Token::Kind::word, "a predicate");
    }
    std::string_view text = lexer_.expect(Token::Kind::word, "an instruction");
    if (guard.empty() && lexer_.accept(":")) return parse_label(text);
    while (lexer_.peek().kind == Token::Kind::directive) {  // Modifiers set apart by blanks.
      const std::string_view modifier = lexer_.next().text;
      text = {text.data(), static_cast<std::size_t>(modifier.end() - text.begin())};
    }
    Statement& statement = add(Statement::Kind::instruction);
    statement.text = text;
    statement.guard = guard;
    statement.guard_negated = negated;
    statement.operands = parse_operands(";", text.starts_with("call"), 0);
  }

  std::vector<Operand> parse_operands(std::string_view end, bool in_call, int depth) {
    if (depth > max_nesting) throw Error("a PTX operand is nested too deeply");
    std::vector<Operand> operands;
    if (lexer_.accept(end)) return operands;
    do {
      operands.push_back(parse_operand(in_call, depth));
    } while (lexer_.accept(","));
    lexer_.expect(end);
    return operands;
  }

  Operand parse_address(int depth) {
    Operand address;
    address.kind = Operand::Kind::address;
    if (lexer_.peek().kind == Token::Kind::word) address.name = lexer_.next().text;
    if (lexer_.peek().text != "]" && lexer_.peek().text != ",")
      address.bits = parse_integer(lexer_);
    lexer_.accept(",");  // Textures and tensor maps have coordinates here.
    address.elements = parse_operands("]", false, depth + 1);
    return address;
  }

  Operand parse_operand(bool in_call, int depth) {
    if (lexer_.accept("[")) return parse_address(depth);
    Operand operand;
    if (lexer_.accept("{")) {
      operand.kind = Operand::Kind::vector;
      operand.elements = parse_operands("}", false, depth + 1);
    } else if (in_call && lexer_.accept("(")) {
      operand.kind = Operand::Kind::list;
      operand.elements = parse_operands(")", false, depth + 1);
    } else {
      Lexer ahead = lexer_;
      operand.negated = ahead.accept("!") || ahead.accept("-");
      if (ahead.peek().kind != Token::Kind::word || ahead.peek().text == "WARP_SZ") {
        return parse_constant(lexer_);
      }
      lexer_ = ahead;
      operand.name = lexer_.next().text;
      if (lexer_.peek().text == "+" || lexer_.peek().text == "-")
        operand.bits = parse_integer(lexer_);
    }
    if (lexer_.accept("|")) operand.second_name = lexer_.expect(Token::Kind::word, "a predicate");
    return operand;
  }

  Lexer lexer_;
  Body body_;
  std::map<Place, int> latest_;
};

}  // namespace

Body parse_body(std::string_view text) { return BodyParser(text).parse(); }

}  // namespace twinstep::emulator::ptx
