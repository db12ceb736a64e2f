// Finds layers and kernels by the names that the page prints, folded ones included.

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/**
 * Returns a test for texts that hold a folded name, such as `layers.{0,4..7}.mlp`.
 * `before` and `after` are regular expressions for what must stand around the name.
 */
function foldedTest(name, before, after) {
  const sets = [];
  const source = name.replace(/\{\{|\}\}|\{([^{}]+)\}|[^]/g, (token, items) => {
    if (!items) return literal(token[0]);
    if (/[^\d.,]/.test(items)) return `(?:${items.split(",").map(literal).join("|")})`;
    sets.push(items.split(",").map((item) => item.split("..").map(Number)));
    return "(?<!\\d)(\\d+)(?!\\d)";
  });
  const pattern = new RegExp(before + source + after, "g");
  const isIn = (ranges, number) => ranges.some((ends) => ends[0] <= number && number <= ends.at(-1));
  return (text) =>
    [...text.matchAll(pattern)].some((match) => sets.every((set, at) => isIn(set, Number(match[at + 1]))));
}

/** Returns a test for the paths that a folded one stands for, and if asked those below them. */
function layerTest(folded, withBelow) {
  return foldedTest(folded, "^", withBelow ? "(?=\\.|$)" : "$");
}

/** Returns a test for texts that have all the words. A comma and a space separate alternatives. */
function searchTest(search) {
  // An index is a whole number, so `layers.1` is not in `layers.10`.
  const wordTest = (word) => foldedTest(word, "", /\.\d+$/.test(word) ? "(?!\\d)" : "");
  const choices = search.toLowerCase().split(/,(?:\s+|$)/).map((choice) => choice.match(/\S+/g)?.map(wordTest));
  const given = choices.filter(Boolean);
  return (text) => !given.length || given.some((tests) => tests.every((test) => test(text)));
}
