// Today's build goes on from what each release left behind, and rewrites nothing that has not changed.
//
// Every scenario runs from a sample in test/samples/releases of what that release wrote. Some also run after the release
// itself, built from git history, and with TRUEUP_NEEDS_HISTORY=1 all do. Without the history, only the samples run.
//
// A new release is a row of RELEASES, and a new stored format is a scenario, which the rows name from then on. To write
// a row's samples: TRUEUP_RECORD=COMMIT npx vitest run upgrade -t itself

import { describe, expect, test } from 'vitest';
import { has, ownSandbox } from '../support/fixture.js';
import { buildRelease, isInHistory } from '../support/releases.js';
import { readSample, upgradeFixture } from '../support/upgrade.js';
import { SCENARIOS } from './upgrade-scenarios.js';

const RELEASES = [
  {
    commit: 'e7d4b6b',
    scenarios: [
      'app',
      'saved-plans',
      'hooks',
      'chart',
      'sync',
      'fleet',
      'saved-fleet-plans',
      'checkpoints',
      'dynamic-apply',
      'server-side-apply',
      'hub',
    ],
  },
];

/** Restored objects have new UIDs, and these scenarios show that what a release recorded of the old ones still holds. */
const KEEPING_UIDS = ['app', 'saved-plans', 'saved-fleet-plans', 'checkpoints', 'hub'];
const runsAfterRelease = (name) =>
  KEEPING_UIDS.includes(name) || process.env.TRUEUP_NEEDS_HISTORY || process.env.TRUEUP_RECORD;

const hubSandbox = ownSandbox({ names: ['hub', '--no-workloads'] });
const hubOf = (scenario) => (scenario.needsHub ? hubSandbox : undefined);

test.runIf(process.env.TRUEUP_NEEDS_HISTORY)('every release is in the history', () => {
  expect(RELEASES.filter(({ commit }) => !isInHistory(commit))).toEqual([]);
});

// These suites take turns, since one API server can have only one hub.
describe.for(RELEASES)('an upgrade from $commit', ({ commit, scenarios }) => {
  describe.runIf(isInHistory(commit))('itself', () => {
    const build = buildRelease(commit);
    test.concurrent.for(scenarios.filter(runsAfterRelease))('%s', async (name, context) => {
      const scenario = SCENARIOS[name];
      context.skip(Boolean(scenario.needsHelm) && !has('helm'));
      const u = await upgradeFixture(context, { hub: hubOf(scenario) });
      await scenario.make(u, u.released(build));
      if (process.env.TRUEUP_RECORD === commit) await u.record(commit, name, scenario.stored(u));
      u.relay.reset();
      await scenario.goOn(u, u.today);
    });
  });

  describe('as samples', () => {
    test.concurrent.for(scenarios)('%s', async (name, context) => {
      const scenario = SCENARIOS[name];
      context.skip(Boolean(scenario.needsHelm) && !has('helm'));
      const u = await upgradeFixture(context, { hub: hubOf(scenario), sample: readSample(context, commit, name) });
      await (scenario.restore ? scenario.restore(u, u.today) : u.restore());
      u.relay.reset();
      await scenario.goOn(u, u.today);
    });
  });
});
