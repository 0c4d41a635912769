// Seeded sequences of source changes, edits and faults. test/support/model has the driver, and a model for each subject.
// TRUEUP_STEPS makes a long run, on control planes of its own that are really restarted:
//   TRUEUP_SEED=100 TRUEUP_SEEDS=5 TRUEUP_STEPS=50 npx vitest run model

import { describe } from 'vitest';
import { ownSandbox } from '../support/fixture.js';
import { ownHub } from '../support/hub.js';
import { applyModel } from '../support/model/apply.js';
import { controllerModel } from '../support/model/controller.js';
import { IS_LONG, testModel } from '../support/model/driver.js';
import { fleetModel } from '../support/model/fleet.js';
import { hubModel } from '../support/model/hub.js';
import { stateModel } from '../support/model/state.js';
import { syncModel } from '../support/model/sync.js';

describe('the model of', { concurrent: !IS_LONG }, () => {
  const sandbox = IS_LONG ? ownSandbox() : undefined;
  testModel('a fleet', fleetModel, sandbox);
  testModel('sync', syncModel, sandbox);
  testModel('a controller', controllerModel, sandbox);
  testModel('state watch', stateModel, sandbox);
  testModel('apply', applyModel, sandbox, { steps: 30 });
});

// A short run is part of hub.test.js, which has the control planes already.
if (IS_LONG) describe('the model of', () => testModel('a hub', hubModel, ownHub()));
