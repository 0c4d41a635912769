import { basename } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { LEAN_NODE_FLAGS, scheduleAsBatch } from './test/support/lean-node.js';
import { everySampleIsOpened } from './test/support/samples.js';

/** These files run their tests one after another for a long time, so a run would end late if they began late. */
const LONG = ['manual', 'hub', 'server', 'examples', 'package', 'disruptions'];
/** These list across the whole shared control plane, which costs more with every namespace that a test leaves there. */
const CLUSTER_WIDE = [
  'crash',
  'prune',
  'controller',
  'controller-safety',
  'controller-guards',
  'controller-relist',
  'upgrade',
  'deletion-guards',
  'cases',
];
const FIRST = [...LONG, ...CLUSTER_WIDE].map((name) => `${name}.test.js`);

class Sequencer extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId, project }) =>
      project.name === 'cluster' && FIRST.includes(basename(moduleId))
        ? FIRST.indexOf(basename(moduleId))
        : FIRST.length;
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

scheduleAsBatch();

export default defineConfig({
  plugins: [everySampleIsOpened],
  test: {
    testTimeout: 120_000,
    hookTimeout: 180_000,
    // Most of a test is spent waiting for the control plane.
    maxWorkers: 3,
    maxConcurrency: 3,
    // A worker keeps its modules, and its warm commands, from one file to the next.
    isolate: false,
    execArgv: LEAN_NODE_FLAGS,
    sequence: { sequencer: Sequencer },
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/unit/**/*.test.js'] } },
      {
        extends: true,
        test: { name: 'cluster', include: ['test/cluster/**/*.test.js'], globalSetup: 'test/support/global-setup.js' },
      },
    ],
  },
});
