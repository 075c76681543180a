// Two texts as they were written, with the words marked that they do not share.
import { button, count, element } from "./elements.js";

const WORDS_AROUND = 8;
const FEWEST_FOLDED = 8;

/** For each word of both texts, whether it lies outside their longest common subsequence. */
function differing(a, b) {
  const marks = [a, b].map((words) => new Array(words.length).fill(false));
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const [rows, columns] = [endA - start, endB - start];
  const shared = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  const same = (i, j) => a[start + i] === b[start + j];
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      shared[i][j] = same(i, j) ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows || j < columns; ) {
    if (i < rows && j < columns && same(i, j)) [i, j] = [i + 1, j + 1];
    else if (j === columns || (i < rows && shared[i + 1][j] >= shared[i][j + 1])) marks[0][start + i++] = true;
    else marks[1][start + j++] = true;
  }
  return marks;
}

/** Words that both texts have. All but those near a difference, or near the text's start, are behind a button. */
function folded(words, isLast) {
  const end = Math.max(0, words.length - (isLast && words.length > 4 * WORDS_AROUND ? 0 : WORDS_AROUND));
  const hidden = words.slice(WORDS_AROUND, end);
  if (hidden.length < FEWEST_FOLDED) return [words.join("")];
  const fold = button(`… ${count(hidden.length, "word")} …`, () => fold.replaceWith(hidden.join("")), "fold");
  return [words.slice(0, WORDS_AROUND).join(""), fold, words.slice(end).join("")];
}

function nodes(words, marks) {
  const found = [];
  for (let start = 0, end = 0; start < words.length; start = end) {
    while (end < words.length && marks[end] === marks[start]) end++;
    const run = words.slice(start, end);
    const [, space, text] = run.join("").match(/^(\s*)(.*)$/su);
    found.push(...(marks[start] ? [space, element("mark", "", text)] : folded(run, end === words.length)));
  }
  return found;
}

/** The nodes of both texts. Letter case makes no difference. */
export function compared(first, second) {
  const words = [first, second].map((text) => text.match(/\s*(?:[\p{L}\p{N}\p{M}]+|\S)|\s+$/gu) ?? []);
  const numbers = new Map();
  const numberOf = (word) => numbers.get(word) ?? numbers.set(word, numbers.size).get(word);
  const marks = differing(...words.map((own) => own.map((word) => numberOf(word.trim().toLowerCase()))));
  return words.map((own, side) => nodes(own, marks[side]));
}
