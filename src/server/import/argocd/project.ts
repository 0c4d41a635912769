// What an AppProject says about one of its Applications. Pure.

import picomatch from 'picomatch';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { namespaceOf, type PeerObjects } from '../input.ts';
import { APP_PROJECT } from './kinds.ts';
import type { Destination } from './secrets.ts';

export function convertProject(draft: Draft, destination: Destination, objects: PeerObjects): void {
  const field = draft.root.at('spec.project');
  const name = field.text() ?? 'default';
  // A project is in Argo CD's own namespace, and an Application need not be.
  const named = objects.ofKind(APP_PROJECT).filter(({ metadata }) => metadata.name === name);
  const project = named.find((one) => namespaceOf(one) === namespaceOf(draft.original)) ?? named[0];
  if (!project) {
    if (name !== 'default') field.remark('names an AppProject that was not found, so its sync windows are not known');
    return;
  }
  const spec = draft.read(project).at('spec');
  draft.spec.windows = spec
    .at('syncWindows')
    .items()
    .flatMap((window) => windowOf(window, draft, destination) ?? []);
  convertAccounts(spec.at('destinationServiceAccounts'), draft, destination);
}

/** In Argo CD's patterns, a star also stands for slashes. */
function matches(pattern: string | undefined, text: string | undefined): boolean {
  const flat = (one: string): string => `_${one.replaceAll('/', '_')}`;
  return picomatch.isMatch(flat(text ?? ''), flat(pattern ?? ''));
}

function windowOf(window: Field, { original }: Draft, { server, name, namespace }: Destination) {
  const subjects = { applications: [original.metadata.name], namespaces: [namespace], clusters: [server, name] };
  const verdicts = Object.entries(subjects).flatMap(([key, texts]) => {
    const patterns = window.at(key).texts();
    return patterns.length > 0 ? patterns.some((pattern) => texts.some((text) => matches(pattern, text))) : [];
  });
  const needsAll = window.at('andOperator').flag();
  if (!verdicts.includes(true) || (needsAll && verdicts.includes(false))) return window.skip();
  return {
    kind: window.at('kind').text() as 'allow' | 'deny',
    schedule: window.at('schedule').text() ?? '',
    duration: window.at('duration').duration() ?? '',
    timeZone: window.at('timeZone').text(),
  };
}

/** An App runs as a ServiceAccount of its own namespace, so it goes to where that is. */
function convertAccounts(accounts: Field, draft: Draft, { server, namespace }: Destination): void {
  const isFor = (entry: Field): boolean =>
    matches(entry.at('server').text(), server) && matches(entry.at('namespace').text(), namespace);
  const account = accounts.items().find(isFor)?.at('defaultServiceAccount');
  accounts.skip();
  if (account && draft.spec.kubeConfig)
    return account.drop("in another cluster, an App has its kubeconfig's rights", 'manual');
  const [name, home = namespace ?? draft.namespace] = account?.text()?.split(':').reverse() ?? [];
  if (name) [draft.spec.serviceAccountName, draft.namespace] = [name, home];
}
