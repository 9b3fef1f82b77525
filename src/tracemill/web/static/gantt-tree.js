// The Gantt's tasks as a tree, and which of them have a row.

const TESTS = {
  critical: (task) => task.onRunPath && task.parent,
  trouble: (task) => ["failed", "blocked", "cancelled"].includes(task.status),
};

export class Tree {
  /** `drawing` is what chart.py gives. */
  constructor(drawing) {
    this.tasks = drawing.tasks;
    this.byId = new Map(this.tasks.map((task) => [task.id, task]));
    for (const task of this.tasks) {
      const parent = this.tasks[task.parent];
      const onRunPath = !parent || (parent.onRunPath && task.critical);
      Object.assign(task, { parent, onRunPath, level: parent ? parent.level + 1 : 0, links: [] });
      if (parent) parent.isParent = true;
      if (TESTS.trouble(task)) for (const holder of lineage(parent)) holder.holdsTrouble = true;
    }
    for (const [source, target, isExternal] of drawing.links) {
      const link = { source: this.tasks[source], target: this.tasks[target], isExternal };
      // A closed parent stands in for what is inside it.
      const [from, to] = [lineage(link.source), lineage(link.target)];
      for (const task of [...from, ...to]) if (from.includes(task) !== to.includes(task)) task.links.push(link);
    }
  }

  /** Marks the tasks that match, and their parents. Says whether that narrows anything. */
  narrow(text, only) {
    const [wanted, test] = [text.trim().toLowerCase(), TESTS[only]];
    for (const task of this.tasks) {
      task.isFound = task.parent?.isFound || `${task.name}`.toLowerCase().includes(wanted) || task.id === text.trim();
      task.isKept = task.isFound && (!test || test(task));
    }
    for (const task of this.tasks.toReversed()) if (task.isKept && task.parent) task.parent.isKept = true;
    return Boolean(wanted || test);
  }

  /** Fills `rows`, and gives each task its `row`, or else the parent that it is `hiddenIn`. */
  arrange() {
    this.rows = [];
    for (const task of this.tasks) {
      const { parent } = task;
      task.hiddenIn = parent?.hiddenIn ?? (parent && !parent.isOpen ? parent : undefined);
      task.row = task.isKept && !task.hiddenIn ? this.rows.push(task) - 1 : undefined;
    }
  }
}

/** The task, and its parents up to the run. */
export function lineage(task) {
  return task ? [task, ...lineage(task.parent)] : [];
}
