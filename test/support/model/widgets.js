import { CRDS } from '../../../src/kube/resource.ts';
import { crd } from '../objects.js';

/** Defines the fixture's kind Widget, with both subresources. Returns its name for `openSite`. */
export async function defineWidgets(t) {
  const scale = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' };
  await t.client.apply(CRDS, crd(t.group, { subresources: { status: {}, scale } }));
  return `Widget.${t.group}`;
}
