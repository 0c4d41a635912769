// Drives a model through seeded steps. A step is a few moves, some of them made during a fault, and then the check.
//
// A model is a function from a test's context, its control plane and a generator to:
//   moves    groups of named functions, each from a generator to a note of what it did; list one twice for weight
//   faults   named functions of a generator and of `during`, which makes the moves that the fault hides
//   check    the oracle

import { test } from 'vitest';
import { seeded } from '../random.js';

const setting = (name) => (process.env[`TRUEUP_${name}`] ? Number(process.env[`TRUEUP_${name}`]) : undefined);

/** A long run has control planes of its own, and really restarts them. */
export const IS_LONG = setting('STEPS') !== undefined;

/** Deals every entry once before any comes again, so that a short run has them all. */
function deckOf(entries, { below }) {
  const left = [];
  return () => {
    if (left.length === 0) left.push(...Object.entries(entries));
    return left.splice(below(left.length), 1)[0];
  };
}

async function drive(model, random, steps, log) {
  // What a move draws can depend on the cluster, so each has its own generator and cannot shift the later ones.
  const fork = () => seeded(random.below(2 ** 30));
  const decks = new Map(model.moves.map((group) => [group, deckOf(group, random)]));
  const nextFault = deckOf(model.faults, random);
  const move = async (count) => {
    for (let left = count; left > 0; left--) {
      const [name, make] = decks.get(random.pick(model.moves))();
      const line = log.push(`  ${name}`) - 1;
      log[line] += ` ${JSON.stringify(await make(fork())) ?? ''}`;
    }
  };
  await model.check();
  for (let step = 1; step <= steps; step++) {
    const [name, fault] = nextFault();
    log.push(`step ${step}, at ${new Date().toISOString()}`);
    await move(random.below(2));
    log.push(`  fault: ${name}`);
    const note = await fault(fork(), () => move(2 + random.below(3)));
    log.push(`  end of the fault ${JSON.stringify(note) ?? ''}`);
    await move(random.below(2));
    await model.check();
  }
}

/** Declares a test for each seed. `seeds` and `steps` are those of a short run. */
export function testModel(name, createModel, planes, { seeds = 1, steps = 7 } = {}) {
  const [first, length] = [setting('SEED') ?? 1, setting('STEPS') ?? steps];
  test.for(Array.from({ length: setting('SEEDS') ?? seeds }, (_, index) => first + index))(
    `${name} holds for seed %i`,
    { timeout: 180_000 + length * 30_000 },
    async (seed, context) => {
      const log = [];
      const settings = `TRUEUP_SEED=${seed} TRUEUP_SEEDS=1${IS_LONG ? ` TRUEUP_STEPS=${length}` : ''}`;
      const command = `${settings} npx vitest run ${context.task.file.name} -t ' ${name} holds'`;
      context.onTestFailed(() => console.error([`To repeat it: ${command}`, ...log].join('\n')));
      const random = seeded(seed);
      await drive(await createModel(context, planes, random), random, length, log);
    },
  );
}
