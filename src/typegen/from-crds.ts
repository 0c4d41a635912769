// Declarations for the CRDs among some objects, beside the package's own for the built-in kinds.

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { failOn, TrueupError, type Problem } from '../base/errors.ts';
import type { Path } from '../objects/data/path.ts';
import { at, equal, isMap, listAt, own, stringAt } from '../objects/data/values.ts';
import { CRD, kindKey, kindKeyOf } from '../objects/identity.ts';
import { originOf, placeOf } from '../objects/origin.ts';
import type { KubeObject } from '../objects/types.ts';
import { declarationFiles, fileOf, INDEX_FILE, type Declarations } from './files.ts';
import { hasValidNames, OBJECT_META, type KindSchema } from './schemas.ts';

/** From the command's bundle. */
const BUILT_IN_FOLDER = join(import.meta.dirname, '..', 'types', 'objects', 'built-in-kinds');

export async function crdDeclarations(
  objects: readonly KubeObject[],
  builtInFolder = BUILT_IN_FOLDER,
): Promise<Declarations> {
  const kinds = kindsIn(objects);
  const builtIn = await readBuiltIn(builtInFolder);
  // The stand-in is only referred to: the package's shared file takes the place of the one that declares it.
  const definitions = new Map([[OBJECT_META, { type: 'object' }]]);
  const nameFile = (group: string): string => (builtIn.has(group) ? `${group}_crds` : fileOf(group));
  const files = new Map([...declarationFiles({ kinds, definitions }, nameFile), ...builtIn]);
  return { files, kinds: new Set(kinds.map(kindKey)).size, incomplete: [], warnings: [] };
}

async function readBuiltIn(folder: string): Promise<Map<string, string>> {
  const files = (await readdir(folder))
    .map((name) => name.replace(/\.d\.ts$/, ''))
    .filter((file) => file !== INDEX_FILE);
  const read = async (file: string) => [file, await readFile(join(folder, `${file}.d.ts`), 'utf8')] as const;
  return new Map(await Promise.all(files.map(read)));
}

function kindsIn(objects: readonly KubeObject[]): KindSchema[] {
  const crds = objects.filter((object) => typeof object?.apiVersion === 'string' && kindKeyOf(object) === CRD);
  // A mistaken path must not empty the folder.
  if (crds.length === 0)
    throw new TrueupError({
      code: 'NoCrds',
      message: 'the source has no CustomResourceDefinition',
      hint: 'the package has the types of the built-in kinds; for others, name their CRDs or connect to a cluster',
    });
  const problems: Problem[] = [];
  const found = new Map<string, KindSchema[]>();
  for (const crd of crds) {
    const object = {
      group: 'apiextensions.k8s.io',
      kind: crd.kind,
      namespace: '',
      name: stringAt(crd, 'metadata.name') ?? '',
    };
    const report = (path: Path, message: string, code = 'InvalidObject'): void =>
      void problems.push({ code, object, ...placeOf(originOf(crd), path), message });
    const versions = versionsOf(crd, report);
    if (!versions[0]) continue;
    const key = kindKey(versions[0]);
    if (found.has(key) && !equal(found.get(key), versions))
      report([], `another CRD of the source defines ${key} differently`, 'DuplicateObject');
    found.set(key, versions);
  }
  failOn(problems);
  return [...found.values()].flat();
}

/** The served ones. */
function versionsOf(crd: KubeObject, report: (path: Path, message: string) => void): KindSchema[] {
  const fail = (path: Path, message: string): [] => (report(path, message), []);
  if (crd.apiVersion !== 'apiextensions.k8s.io/v1')
    return fail(
      ['apiVersion'],
      `${crd.apiVersion} has not been served since Kubernetes 1.22; use apiextensions.k8s.io/v1`,
    );
  const [group = '', kind = ''] = [stringAt(crd, 'spec.group'), stringAt(crd, 'spec.names.kind')];
  if (!group.includes('.') || !hasValidNames({ group, version: 'v1', kind: 'Kind' }))
    return fail(['spec', 'group'], 'spec.group must be a domain in lower case, such as example.com');
  if (!hasValidNames({ group, version: 'v1', kind }))
    return fail(
      ['spec', 'names', 'kind'],
      'spec.names.kind must be letters, digits and dashes, and start with a letter',
    );
  const entries = listAt(crd, 'spec.versions');
  if (entries.length === 0) return fail(['spec', 'versions'], 'spec.versions must list a version');
  const seen = new Set<string>();
  return entries.flatMap((entry, index) => {
    const [path, where] = [['spec', 'versions', index], `spec.versions[${index}]`];
    const [version = '', schema] = [stringAt(entry, 'name'), at(entry, 'schema.openAPIV3Schema')];
    if (!hasValidNames({ group, version, kind }) || seen.size === seen.add(version).size)
      return fail([...path, 'name'], `${where}.name must be a name of its own in lower case, such as v1`);
    if (own(entry, 'served') !== true) return [];
    if (!isMap(schema)) return fail(path, `${where} has no schema.openAPIV3Schema`);
    const deprecation = own(entry, 'deprecated') === true ? (stringAt(entry, 'deprecationWarning') ?? '') : undefined;
    return { group, version, kind, schema, isCustom: true, deprecation };
  });
}
