// One Application.

import { listAt, stringAt } from '../../../objects/data/values.ts';
import { kindKey } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { ImportContext } from '../context.ts';
import { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { leavingOut } from '../overrides.ts';
import { convertIgnores } from './ignore.ts';
import { isArgoCdKind } from './kinds.ts';
import { convertPolicy } from './policy.ts';
import { convertProject } from './project.ts';
import { convertDestination } from './secrets.ts';
import { convertSource } from './source.ts';

/** An App has one source, so each of an Application's gives an App. */
export function applicationDrafts(application: KubeObject, context: ImportContext): Promise<Draft[]> {
  const length = sourcesOf(new Draft(application)).filter(givesObjects).length || 1;
  return Promise.all(Array.from({ length }, (_, index) => draftOf(application, index, context)));
}

function sourcesOf({ root }: Draft): Field[] {
  const [one, several] = [root.at('spec.source'), root.at('spec.sources').items()];
  if (several.length > 0) one.skip();
  return several.length > 0 ? several : [one].filter(({ isSet }) => isSet);
}

/** A source that has only a `ref` lends its files to the others. */
function givesObjects(source: Field): boolean {
  return Boolean(!source.at('ref').value || source.at('path').value || source.at('chart').value);
}

async function draftOf(application: KubeObject, index: number, context: ImportContext): Promise<Draft> {
  const draft = new Draft(application);
  draft.namespace = context.appNamespace ?? draft.namespace;
  const sources = sourcesOf(draft);
  const giving = sources.filter(givesObjects);
  const source = giving[index];
  for (const other of sources) if (other !== source) other.skip();
  if (!source) {
    draft.omit('it has no spec.source');
    return draft;
  }
  const title = source.at('name').text();
  if (giving.length > 1) {
    draft.name += `-${title ?? stringAt(source.value, 'chart') ?? index + 1}`;
    source.remark('has become an App of its own, which cannot declare an object that another source does', 'manual');
  }
  const cluster = convertDestination(draft, context.objects);
  await convertSource(draft, source, sources, context);
  convertPolicy(draft);
  convertIgnores(draft);
  convertProject(draft, cluster, context.objects);
  leaveOutApplications(draft);
  return draft;
}

/** For an app of apps. Only an Application from a cluster says what it holds. */
function leaveOutApplications(draft: Draft): void {
  const held = listAt(draft.original, 'status.resources').map((one) => ({
    group: stringAt(one, 'group') ?? '',
    kind: stringAt(one, 'kind') ?? '',
  }));
  const own = held.filter(isArgoCdKind);
  if (own.length === 0) return;
  if (own.length === held.length) return draft.omit("it holds only Argo CD's own objects, which the Apps replace");
  draft.overrides.push(leavingOut([...new Set(own.map(kindKey))].map((kind) => ({ kind }))));
  draft.require("an override leaves out Argo CD's own objects; once they are gone from the source, remove it");
}
