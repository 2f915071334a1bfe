// Comparisons, and selection by their results.
#include <core/builder.hpp>

namespace twinstep {
namespace {

/// Where a comparison ties and both branches agree, the function has a kink, and either branch may
/// give the slope.
Tensor where_vjp(const Application& n, Tensor g, int input) {
  const Tensor usual = input == 1 ? where(n[0], g, 0.0) : where(n[0], 0.0, g);
  const Application condition(building().graph, n.inputs[0]);
  if (!condition.op->has_choices || condition.op->arity != 2) return usual;
  return at_kink(
      usual, [&] { return (condition[0] == condition[1]) * (n[1] == n[2]); },
      [&] { return g - usual; });
}

const Op less_op{"lt", 2, Primitive::less, nullptr, nullptr, true};
const Op less_equal_op{"le", 2, Primitive::less_equal, nullptr, nullptr, true};
const Op equal_op{"eq", 2, Primitive::equal};
const Op where_op{"where", 3, Primitive::where, where_vjp};

enum class Order { as_given, swapped };

Tensor compare(std::string_view name, const Op& op, const Operand& a, const Operand& b,
               Order order = Order::as_given) {
  const OpCall call(name, a);
  call.need(b);
  const Shape shape = call.broadcast(a.shape(), b.shape());
  return order == Order::swapped ? add_node(op, {b, a}, shape, true)
                                 : add_node(op, {a, b}, shape, true);
}

}  // namespace

OpFamily comparison_ops() { return {&less_op, &less_equal_op, &equal_op, &where_op}; }

Tensor operator==(Operand a, Operand b) { return compare("eq", equal_op, a, b); }
Tensor operator<(Operand a, Operand b) { return compare("lt", less_op, a, b); }
Tensor operator<=(Operand a, Operand b) { return compare("le", less_equal_op, a, b); }
Tensor operator>(Operand a, Operand b) { return compare("gt", less_op, a, b, Order::swapped); }
Tensor operator>=(Operand a, Operand b) {
  return compare("ge", less_equal_op, a, b, Order::swapped);
}

Tensor operator!=(Operand a, Operand b) {
  const OpCall call("ne", a);
  return 1 - compare("ne", equal_op, a, b);
}

Tensor operator~(Operand x) {
  const OpCall call("logical_not", x);
  return x == 0;
}

Tensor operator&(Operand a, Operand b) {
  const OpCall call("logical_and", a);
  return ~(~a + ~b);
}

Tensor operator|(Operand a, Operand b) {
  const OpCall call("logical_or", a);
  return ~(~a * ~b);
}

Tensor tril(Operand x, Dim diagonal) {
  const OpCall call("tril", x);
  return where(arange(x.size(-1)) <= arange(x.size(-2)).unsqueeze(1) + diagonal, x, 0);
}

Tensor triu(Operand x, Dim diagonal) {
  const OpCall call("triu", x);
  return where(arange(x.size(-1)) >= arange(x.size(-2)).unsqueeze(1) + diagonal, x, 0);
}

Tensor where(Operand condition, Operand if_true, Operand if_false) {
  const OpCall call("where", condition);
  call.need(if_true);
  call.need(if_false);
  if (!node(condition).integer) call.fail("the condition must be a comparison or a mask");
  const Shape shape =
      call.broadcast(call.broadcast(if_true.shape(), if_false.shape()), condition.shape());
  return add_node(where_op, {condition, if_true, if_false}, shape,
                  node(if_true).integer && node(if_false).integer);
}

Tensor masked_fill(Operand x, Operand mask, Operand value) {
  const OpCall call("masked_fill", x);
  call.broadcast(x.shape(), mask.shape());
  return where(mask, value, x);
}

}  // namespace twinstep
