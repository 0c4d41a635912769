// Argo CD's Applications as Apps.

import { tolerate } from '../../../kube/api-error.ts';
import { listAt, stringAt } from '../../../objects/data/values.ts';
import { kindKey, type GroupKind } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { ImportContext, Peer } from '../context.ts';
import { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { listKinds, namespaceOf } from '../input.ts';
import { leavingOut } from '../overrides.ts';
import { convertIgnores } from './ignore.ts';
import { OMISSIONS } from './omissions.ts';
import { convertPolicy } from './policy.ts';
import { convertProject } from './project.ts';
import { convertDestination, SECRET_TYPE } from './secrets.ts';
import { convertSource } from './source.ts';

const GROUP = 'argoproj.io';
/** Argo Rollouts and Workflows have the same group. */
const KINDS = ['Application', 'ApplicationSet', 'AppProject'];

export const argoCd: Peer = {
  imports: 'Application',
  isOwnKind: ({ group, kind }) => group === GROUP && KINDS.includes(kind),
  namespace: 'argocd',
  omissions: OMISSIONS,
  unconverted: {
    ApplicationSet: 'import the Applications that it has made from the cluster, or write an AppSet',
    AppProject: 'no Application is in it',
  },
  async list(client, request) {
    const isSecret = ({ group, kind }: GroupKind): boolean => !group && kind === 'Secret';
    const lists = await Promise.all([
      listKinds(client, argoCd.isOwnKind, request),
      listKinds(client, isSecret, { ...request, labelSelector: SECRET_TYPE }).catch(tolerate(403)),
    ]);
    return lists.flatMap((list = []) => list);
  },
  async convert(context) {
    const { objects, namespace } = context;
    const drafts: Draft[] = [];
    for (const application of objects.ofKind(`Application.${GROUP}`)) {
      if (namespace && namespaceOf(application) !== namespace) continue;
      const count = sourcesOf(new Draft(application)).filter(givesObjects).length;
      for (let index = 0; index < Math.max(count, 1); index++) drafts.push(await draftOf(application, index, context));
    }
    return { drafts, objects };
  },
};

function sourcesOf({ root }: Draft): Field[] {
  const [one, several] = [root.at('spec.source'), root.at('spec.sources').items()];
  if (several.length > 0) one.skip();
  return several.length > 0 ? several : [one].filter(({ isSet }) => isSet);
}

/** A source that has only a `ref` lends its files to the others. */
function givesObjects(source: Field): boolean {
  return Boolean(!source.at('ref').value || source.at('path').value || source.at('chart').value);
}

/** An App has one source, so each of an Application's gives an App. */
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
  const own = held.filter(argoCd.isOwnKind);
  if (own.length === 0) return;
  if (own.length === held.length) return draft.omit("it holds only Argo CD's own objects, whose place the Apps take");
  draft.overrides.push(leavingOut([...new Set(own.map(kindKey))].map((kind) => ({ kind }))));
  draft.require("an override leaves out Argo CD's own objects; once they are gone from the source, remove it");
}
