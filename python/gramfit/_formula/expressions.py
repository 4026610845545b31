"""The text of one factor as a tree, which is read against a list and never run."""

import ast
import re

# Those that give a column, and those that give a term.
FUNCTIONS = ("log", "log1p", "exp", "sqrt", "abs", "I")
TERMS = ("C", "poly", "fourier", "s", "re", "offset")

_PIECE = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|`(?P<quoted>[^`]*)`|(?<![\w.])(?P<word>[^\W\d][\w.]*)|(?P<colon>:)"
)
_KEYWORDS = {"and", "or", "not", "True", "False", "None"}
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.And, ast.Or, ast.Not, ast.BitAnd, ast.BitOr, ast.Invert),
)
_LONGEST = 1000


def tree_of(source: str) -> ast.expr:
    """Each name is one `ast.Name`, whatever it holds. A colon becomes the operator ``@``."""
    names: list[str] = []

    def stand_in(piece: re.Match[str]) -> str:
        if piece["text"] or piece["word"] in _KEYWORDS:
            return piece[0]
        if piece["colon"]:
            return "@"
        names.append(piece["word"] or piece["quoted"])
        return f" n{len(names) - 1} "

    try:
        if len(source) > _LONGEST:
            raise SyntaxError(f"it has over {_LONGEST} characters")
        tree = ast.parse(f"({_PIECE.sub(stand_in, source)})", mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = names[int(node.id[1:])]
            elif isinstance(node, ast.keyword) and node.arg is not None:
                node.arg = names[int(node.arg[1:])]
        text_of(tree)
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is not well formed")
        raise ValueError(
            f"the formula has {source!r:.80}, which cannot be read: {reason}"
        ) from None
    return tree


def text_of(tree: ast.AST) -> str:
    """What names show: with standard spacing, and without backticks."""
    return ast.unparse(tree).replace(" @ ", ":")


def source_of(tree: ast.expr) -> str:
    """Text from which `tree_of` gives the same tree."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for node in names:
        node.id = f"`{node.id}`"
    source = ast.unparse(tree)
    for node in names:
        node.id = node.id[1:-1]
    return source


def function_of(tree: ast.expr) -> str | None:
    if not isinstance(tree, ast.Call) or not isinstance(tree.func, ast.Name):
        return None
    name = tree.func.id
    plain = name.removeprefix("np.")
    return plain if plain in FUNCTIONS and plain != "I" else name


def name_of(tree: ast.expr) -> str | None:
    """That of a column, or of one element of its cells. None for anything else."""
    match tree:
        case ast.Name(name):
            return name
        case ast.Subscript(ast.Name(name), ast.Constant(int(element))):
            return f"{name}[{element}]"
    return None


def not_allowed(tree: ast.expr, what: str) -> ValueError:
    return ValueError(
        f"the formula has {text_of(tree)!r:.80}, {what}; it knows {', '.join(FUNCTIONS)}, "
        f"{', '.join(TERMS)}, and arithmetic and comparisons within I()"
    )


def columns_of(tree: ast.expr) -> list[str]:
    """The columns that an expression reads. Raises for anything that is not on the list."""
    if (name := name_of(tree)) is not None:
        return [name]
    operators: list[ast.AST]
    match tree:
        case ast.Constant(int() | float() | str()):
            return []
        case ast.Call(args=[operand], keywords=[]) if function_of(tree) in FUNCTIONS:
            return columns_of(operand)
        case ast.Call() if function_of(tree) in FUNCTIONS:
            raise not_allowed(tree, "whose function takes one argument")
        case ast.Call() if function_of(tree) in TERMS:
            raise not_allowed(tree, "which is a term, where a column is needed")
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError(f"the formula has {text_of(tree)!r:.80}; write a power with **")
        case ast.BinOp(left, op, right):
            operators, operands = [op], [left, right]
        case ast.UnaryOp(unary, operand):
            operators, operands = [unary], [operand]
        case ast.BoolOp(joining, values):
            operators, operands = [joining], values
        case ast.Compare(left, ops, others):
            operators, operands = [*ops], [left, *others]
        case _:
            raise not_allowed(tree, "which is no function or attribute that it has")
    if not all(isinstance(operator, _OPERATORS) for operator in operators):
        raise not_allowed(tree, "whose operator it lacks")
    return [column for operand in operands for column in columns_of(operand)]
