// Argo CD's Applications as Apps, and its ApplicationSets as AppSets.

import { tolerate } from '../../../kube/api-error.ts';
import type { GroupKind } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { Peer } from '../context.ts';
import type { Draft } from '../draft.ts';
import { listKinds, namespaceOf } from '../input.ts';
import { applicationSetDraft, isMadeBy } from './application-set.ts';
import { applicationDrafts } from './application.ts';
import { APPLICATION, APPLICATION_SET, isArgoCdKind } from './kinds.ts';
import { OMISSIONS } from './omissions.ts';
import { SECRET_TYPE } from './secrets.ts';

export const argoCd: Peer = {
  imports: 'Application',
  isOwnKind: isArgoCdKind,
  namespace: 'argocd',
  omissions: OMISSIONS,
  unconverted: { AppProject: 'no Application is in it' },
  async list(client, request) {
    const isSecret = ({ group, kind }: GroupKind): boolean => !group && kind === 'Secret';
    const lists = await Promise.all([
      listKinds(client, isArgoCdKind, request),
      listKinds(client, isSecret, { ...request, labelSelector: SECRET_TYPE }).catch(tolerate(403)),
    ]);
    return lists.flatMap((list = []) => list);
  },
  async convert(context) {
    const { objects, namespace } = context;
    const wanted = (kind: string): KubeObject[] =>
      objects.ofKind(kind).filter((object) => (namespace ?? namespaceOf(object)) === namespaceOf(object));
    const drafts: Draft[] = [];
    const replaced = new Set<KubeObject>();
    for (const set of wanted(APPLICATION_SET)) {
      const made = objects.ofKind(APPLICATION).filter((application) => isMadeBy(set, application));
      const draft = await applicationSetDraft(set, made, context);
      drafts.push(draft);
      if (!draft.omitted) for (const application of made) replaced.add(application);
    }
    for (const application of wanted(APPLICATION).filter((one) => !replaced.has(one)))
      drafts.push(...(await applicationDrafts(application, context)));
    return { drafts, objects: objects.all.filter((object) => !replaced.has(object)) };
  },
};
