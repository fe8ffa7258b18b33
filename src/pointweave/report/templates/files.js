// A report's list of files. Only one page of rows is ever in the document, so the list may be of any length.

const PAGE_ROWS = 50;
const CELL_WORDS = { text: String, share: percent, flag: value => (value ? "yes" : "no"), count: counted };
const byName = new Intl.Collator("en", { numeric: true }).compare;

class FileTable {
  #cell = null;  // Of the confusion matrix: its words, and a column of how much of it each file has.
  #sorting = null;
  #rows = [];
  #first = 0;

  constructor(section) {
    const { columns, pairs } = JSON.parse(section.querySelector("script").text);
    const cellsOf = name => columns.find(one => one.name === name)?.cells;
    const [problems, truths, answers] = ["problem", "truth", "answer"].map(cellsOf);
    Object.assign(this, { section, pairs, problems, columns: columns.filter(one => one.cells !== problems) });
    this.searched = pairs.map((_, row) => {
      // A yes is found by its heading.
      const words = ({ kind, heading, cells }) => (kind === "text" ? cells[row] : cells[row] === true ? heading : "");
      return columns.map(words).join("\n").toLowerCase();
    });
    this.#tool("filter").oninput = this.#tool("which").onchange = () => this.#select();
    this.#tool("cell").onclick = () => this.showCell(null);
    this.#tool("previous").onclick = () => this.#showFrom(this.#first - PAGE_ROWS);
    this.#tool("next").onclick = () => this.#showFrom(this.#first + PAGE_ROWS);

    this.subsets = {
      "All files": () => true,
      ...(truths && { Wrong: row => truths[row] !== answers[row] }),
      ...(problems && { Answered: row => problems[row] === null, Failed: row => problems[row] !== null }),
    };
    this.#tool("which").append(...Object.keys(this.subsets).map(name => new Option(name)));
    this.#tool("which").hidden = this.#tool("which").length === 1;
    this.showCell(null);
  }

  // Only the files with a true and a predicted class, each of which is a number and a name.
  showCell(truth, answer) {
    const tag = this.#tool("cell");
    tag.hidden = !truth;
    this.#cell = this.#sorting = null;
    if (truth) {
      const cells = this.pairs.map(own => own[`${truth.number} ${answer.number}`] ?? null);
      this.#cell = { heading: "Points", kind: "count", cells, isShown: this.section.dataset.unit === "point" };
      this.#sorting = { column: this.#cell, sign: -1 };
      tag.replaceChildren(element("bdi", {}, truth.name), " taken for ", element("bdi", {}, answer.name), " ✕");
      this.#tool("filter").value = "";
      this.#tool("which").selectedIndex = 0;
    }
    this.shown = this.#cell?.isShown ? this.columns.toSpliced(1, 0, this.#cell) : this.columns;
    this.section.querySelector("thead tr").replaceChildren(...this.shown.map(column => element(
      "th", { className: column.kind }, element("button", { onclick: () => this.#sortBy(column) }, column.heading),
    )));
    this.#select();
  }

  #tool(name) {
    return this.section.querySelector(`[name=${name}]`);
  }

  #sortBy(column) {
    this.#sorting = { column, sign: this.#sorting?.column === column ? -this.#sorting.sign : 1 };
    this.#select();
  }

  #select() {
    const words = this.#tool("filter").value.toLowerCase().split(/\s+/), isWanted = this.subsets[this.#tool("which").value];
    this.#rows = [...this.pairs.keys()].filter(row => (
      isWanted(row) && this.#cell?.cells[row] !== null && words.every(word => this.searched[row].includes(word))
    ));
    const { column, sign } = this.#sorting ?? {};
    if (column) {
      const { cells } = column, compare = column.kind === "text" ? byName : (a, b) => a - b;
      const isEmpty = row => cells[row] === null;  // These go last, either way.
      this.#rows.sort((a, b) => isEmpty(a) - isEmpty(b) || (isEmpty(a) ? 0 : sign * compare(cells[a], cells[b])));
    }
    this.section.querySelectorAll("th").forEach((heading, place) => {
      heading.ariaSort = this.shown[place] === column ? (sign > 0 ? "ascending" : "descending") : null;
    });
    this.#showFrom(0);
  }

  // A file that failed has its problem in place of its answers.
  #rowOf(row) {
    const cell = (className, words, colSpan = 1) => element("td", { className, colSpan }, element("bdi", {}, words));
    const [file, ...answers] = this.shown.map(({ name = "", kind, cells }) => (
      cell(`${kind} ${name}`, cells[row] === null ? "" : CELL_WORDS[kind](cells[row]))
    ));
    const problem = this.problems?.[row];
    return element("tr", {}, file, ...(problem ? [cell("problem", problem, answers.length)] : answers));
  }

  #showFrom(first) {
    const rows = this.#rows.slice(first, first + PAGE_ROWS), total = this.#rows.length;
    this.#first = first;
    this.section.querySelector("tbody").replaceChildren(...rows.map(row => this.#rowOf(row)));
    const range = `${counted(first + 1)}–${counted(first + rows.length)} of ${counted(total)}`;
    this.#tool("range").value = total ? range : "No file matches";
    this.#tool("previous").disabled = first === 0;
    this.#tool("next").disabled = first + PAGE_ROWS >= total;
  }
}

// A link in a matrix finds its classes in the headings, which keeps a large matrix small.
function classesOf(link) {
  const cell = link.closest("td");
  const places = cell ? [cell.parentNode.cells[0], cell.closest("table").rows[0].cells[cell.cellIndex]] : [...link.children];
  return places.map(place => ({ number: place.dataset.number, name: place.textContent }));
}

const fileTable = new FileTable(document.getElementById("files"));
document.getElementById("confusion")?.addEventListener("click", event => {
  const link = event.target.closest("a");
  if (link) fileTable.showCell(...classesOf(link));
});
