// An ApplicationSet's generators, as an AppSet's. Pure.

import { formatPath } from '../../../objects/data/path.ts';
import { mapAt, own } from '../../../objects/data/values.ts';
import { matches } from '../../../objects/selectors.ts';
import { urlIn, type Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { dataIn, type PeerObjects } from '../input.ts';
import { credentialsFor, SECRET_TYPE } from './secrets.ts';

/** Stands for the cluster's address, which an AppSet has no parameter for. It can only be a destination. */
export const CLUSTER_SERVER = 'cluster.server';

export interface ConvertedGenerator {
  readonly spec: object;
  /** An AppSet's name for one of Argo CD's parameters, if the generator is known to give it. */
  readonly nameOf: (parameter: string) => string | undefined;
  /** It reads files, which may give any parameter. */
  readonly isOpen?: boolean;
}

const ofFolder = (folder: string) => ({
  path: `${folder}.path`,
  'path.path': `${folder}.path`,
  'path.basename': `${folder}.name`,
  'path.basenameNormalized': `${folder}.name | slug`,
});

export function convertGenerator(field: Field, draft: Draft, objects: PeerObjects): ConvertedGenerator | undefined {
  if (field.at('list').isSet) return fromList(field.at('list'));
  if (field.at('git').isSet) return fromGit(field.at('git'), draft, objects);
  if (field.at('clusters').isSet) return fromClusters(field.at('clusters'), draft, objects);
  const parts = field.at('matrix.generators').items();
  const factors = parts.flatMap((one) => (one.at('matrix').isSet ? [] : (convertGenerator(one, draft, objects) ?? [])));
  if (factors.length < 2) return draft.omit(`an AppSet has nothing like ${field.path}`);
  return {
    spec: { product: factors.map(({ spec }) => spec) },
    nameOf: (parameter) => factors.map(({ nameOf }) => nameOf(parameter)).find(Boolean),
    isOpen: factors.some(({ isOpen }) => isOpen),
  };
}

function fromList(field: Field): ConvertedGenerator {
  const list = field
    .at('elements')
    .items()
    .flatMap((element) => element.map() ?? []);
  const isGiven = (parameter: string): boolean =>
    list.every((item) => parameter.split('.').reduce<unknown>(own, item) !== undefined);
  return { spec: { list }, nameOf: (parameter) => (isGiven(parameter) ? parameter : undefined) };
}

function fromGit(field: Field, draft: Draft, objects: PeerObjects): ConvertedGenerator | undefined {
  const [url = '', revision] = [urlIn(field.at('repoURL')), field.at('revision').text()];
  const isOpen = field.at('directories').items().length === 0;
  const entries = field.at(isOpen ? 'files' : 'directories').items();
  const [included = [], excluded = []] = [false, true].map((excludes) =>
    entries
      .filter((entry) => (entry.at('exclude').flag() ?? false) === excludes)
      .map((entry) => entry.at('path').text() ?? ''),
  );
  if ([url, revision ?? '', ...included, ...excluded].some((text) => /[?[{]/.test(text)) || included.length === 0)
    return draft.omit(`in ${field.path}, an AppSet takes no parameter, and no wildcard but * and **`);
  const git = {
    url,
    ref: revision === 'HEAD' ? undefined : revision,
    secretRef: credentialsFor(url, draft, objects),
    [isOpen ? 'files' : 'folders']: included,
    ...(excluded.length > 0 && { exclude: excluded }),
  };
  const names = ofFolder(isOpen ? 'file.folder' : 'folder');
  return { spec: { git }, nameOf: (parameter) => own(names, parameter) as string | undefined, isOpen };
}

function fromClusters(field: Field, draft: Draft, objects: PeerObjects): ConvertedGenerator | undefined {
  const given = field.at('selector').map() ?? {};
  if (Object.keys(given).length === 0)
    return draft.omit(`${field.path} includes the local cluster, which has no Secret`);
  const selector = { ...given, matchLabels: { ...mapAt(given, 'matchLabels'), [SECRET_TYPE]: 'cluster' } };
  const secrets = objects.ofKind('Secret').filter(({ metadata }) => matches(selector, metadata.labels));
  for (const secret of secrets) draft.refer(secret, secret.metadata.name);
  // An AppSet knows a cluster by its Secret's name, and Argo CD by a name inside that.
  const hasSameNames = secrets.length > 0 && secrets.every((secret) => dataIn(secret, 'name') === secret.metadata.name);
  const names = {
    server: CLUSTER_SERVER,
    ...(hasSameNames && { name: 'cluster.name', nameNormalized: 'cluster.name' }),
  };
  const nameOf = (parameter: string): string | undefined => {
    const [, marks, key] = /^metadata\.(labels|annotations)\.(.+)$/.exec(parameter) ?? [];
    return marks && key ? formatPath(['cluster', marks, key]) : (own(names, parameter) as string | undefined);
  };
  return { spec: { clusters: { selector } }, nameOf };
}
