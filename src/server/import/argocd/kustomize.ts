// The `kustomize` settings of an Application's source, as overrides, in the order in which Kustomize applies them. Pure.

import type { JsonObject } from '../../../objects/data/values.ts';
import type { AppOverride, Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { imageOverride, patchOverrides } from '../overrides.ts';

const WORKLOADS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicaSet.apps'];
const SCALABLE = WORKLOADS.filter((kind) => kind !== 'DaemonSet.apps');
/** `NAME[=NEW-NAME][:TAG][@DIGEST]`, as `kustomize edit set image` takes it. */
const IMAGE = /^(?:([^=]+)=)?(.+?)(?::([\w.-]+))?(?:@(.+))?$/;

const on = (kinds: readonly string[], spec: JsonObject, name?: string): AppOverride => ({
  resources: kinds.map((kind) => ({ kind, name })),
  merge: { spec },
});

export function convertKustomize(draft: Draft, kustomize: Field): void {
  const namespace = kustomize.at('namespace');
  if (namespace.text()) {
    draft.spec.namespace = namespace.text();
    namespace.remark("moves every object, but an App's namespace is only for those that name none", 'manual');
  }
  draft.overrides.push(
    ...kustomize.at('patches').items().flatMap(patchOverrides),
    ...labelOverrides(kustomize),
    ...markOverrides(kustomize.at('commonAnnotations'), 'annotations', true),
    ...kustomize.at('replicas').items().map(replicasOverride),
    ...kustomize.at('images').texts().map(imageSetting),
  );
}

function labelOverrides(kustomize: Field): AppOverride[] {
  const labels = kustomize.at('commonLabels');
  const [noSelectors, templates] = ['labelWithoutSelector', 'labelIncludeTemplates'].map((key) =>
    kustomize.at(key).flag(),
  );
  const marking = markOverrides(labels, 'labels', !noSelectors || templates);
  if (noSelectors || marking.length === 0) return marking;
  const matchLabels = labels.map();
  return [...marking, on(WORKLOADS, { selector: { matchLabels } }), on(['Service'], { selector: matchLabels })];
}

function markOverrides(field: Field, key: string, reachesPods: boolean | undefined): AppOverride[] {
  const marks = field.map() ?? {};
  if (Object.keys(marks).length === 0) return [];
  const marked = { metadata: { [key]: marks } };
  if (!reachesPods) return [{ merge: marked }];
  field.remark('does not reach the templates of CronJobs and claims, or the selectors of other kinds', 'manual');
  return [{ merge: marked }, on([...WORKLOADS, 'Job.batch'], { template: marked })];
}

function replicasOverride(entry: Field): AppOverride {
  const count = entry.at('count');
  const replicas =
    /^\d+$/.test(String(count.value)) && typeof count.value === 'string' ? Number(count.text()) : count.number();
  return on(SCALABLE, { replicas }, entry.at('name').text() ?? '');
}

function imageSetting(text: string): AppOverride {
  const [, from, image, newTag, digest] = IMAGE.exec(text) ?? [];
  const name = IMAGE.exec(from ?? text)?.[2];
  return imageOverride({ name, newName: from && image !== '*' ? image : undefined, newTag, digest });
}
