// Refusals by controllers that the tests cannot run. The messages have the form that those give them.

import { expect, test } from 'vitest';
import { Obstacles } from '../../src/engine/plan/obstacles.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { parseRefKey } from '../../src/objects/identity.ts';

const denial = (webhook, text) => `admission webhook "${webhook}" denied the request: ${text}`;
const KYVERNO = denial(
  'validate.kyverno.svc-fail',
  '\n\nresource Ingress/shop/new was blocked\n\nrequire-team:\n  check: no',
);
const GATEKEEPER = denial('validation.gatekeeper.sh', '[must-have-owner] you must provide labels');
const NGINX = denial('validate.nginx.example', 'host "a" and path "/" is already defined in ingress shop/old');

test.for([
  { message: KYVERNO, pruned: 'ClusterPolicy.kyverno.io//require-team', isObstacle: true },
  { message: KYVERNO, pruned: 'ClusterPolicy.kyverno.io//require', isObstacle: false },
  { message: KYVERNO, pruned: 'PolicyException.kyverno.io/shop/any', isObstacle: true },
  { message: KYVERNO, pruned: 'ConfigMap/shop/require-team', isObstacle: false },
  { message: KYVERNO, pruned: 'Namespace//shop', isObstacle: false },
  { message: GATEKEEPER, pruned: 'Labels.constraints.gatekeeper.sh//must-have-owner', isObstacle: true },
  { message: GATEKEEPER, pruned: 'PolicyException.kyverno.io/shop/any', isObstacle: false },
  { message: NGINX, pruned: 'Ingress.networking.k8s.io/shop/old', isObstacle: true },
  { message: NGINX, pruned: 'Ingress.networking.k8s.io/other/old', isObstacle: false },
])('$pruned stands in the way: $isObstacle (%#)', async ({ message, pruned, isObstacle }) => {
  const member = { key: pruned, resource: parseRefKey(pruned) };
  const obstacles = await Obstacles.read({ desired: new Map(), steps: new Map(), pruned: [member] });
  const deferral = obstacles.deferralFor(
    parseRefKey('Ingress.networking.k8s.io/shop/new'),
    new ApiError(400, { message }),
  );
  expect(deferral?.obstacles).toEqual(isObstacle ? [pruned] : undefined);
});
