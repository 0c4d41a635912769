// Detects the format of the source at each path, and calls that format's loader.

import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { allOrProblems, limiter } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { attempt, failOn, TrueupError } from '../base/errors.ts';
import { LIMITS } from '../objects/data/limits.ts';
import type { SourceContext } from './context.ts';
import { isFolder, KEEPS_FOLDER, KUSTOMIZATIONS, readIfFile, readBytes, readStream, textOf } from './files.ts';
import { objectsIn, STDIN, tooManyObjects } from './formats/manifests.ts';
import { withModuleThread } from './formats/module-thread.ts';
import { decrypted, secretsOutsideSecrets } from './formats/sops.ts';
import { loadHiding } from './hiding.ts';
import { concatenated, Inputs } from './inputs.ts';
import { HEAD_BYTES } from './placeholders.ts';
import { hidingParams } from './secret-params.ts';

const MANIFEST = /\.(ya?ml|json)$/i;
const JSONNET = /\.(jsonnet|libsonnet)$/i;
export const MODULE = /\.[cm]?[jt]s$/;

type Loader = (path: string, context: SourceContext) => Promise<object[]>;

export async function loadPaths(paths: readonly string[], context: SourceContext): Promise<object[]> {
  const seen = new Set<string>();
  const isNew = (path: string): boolean => seen.size < seen.add(resolve(path)).size;
  const lists = await withModuleThread(context.modules, (modules) =>
    allOrProblems(paths.filter(isNew).map((path) => loadPath(path, { ...context, modules }, isNew))),
  );
  return concatenated(lists);
}

export function isKustomization(folder: string): boolean {
  return KUSTOMIZATIONS.some((name) => existsSync(join(folder, name)));
}

export function isOciAddress(path: string): boolean {
  return path.startsWith('oci://');
}

async function loadPath(path: string, context: SourceContext, isNew: (path: string) => boolean): Promise<object[]> {
  const once = (load: () => Promise<object[]>): Promise<object[]> =>
    context.reusable ? getOrSet(context.reusable, `${context.name} ${path}`, load) : load();
  if (path === '-') return once(() => loadFile(path, context, false));
  if (isOciAddress(path)) return (await import('./charts/load.ts')).loadOciChart(path, context);
  context.access?.read(path, /\.(ya?ml|json|jsonnet)$|^Kustomization$/i);
  const name = basename(path);
  const withParams = (load: Loader, source = path): Promise<object[]> =>
    hidingParams(context, (scrubbing) => load(source, scrubbing));
  const isDirectory = isFolder(path);
  const folder = isDirectory ? path : dirname(path);
  if (isDirectory ? isKustomization(path) : KUSTOMIZATIONS.includes(name))
    return once(async () => (await import('./formats/kustomize/load.ts')).loadKustomization(folder, context));
  if (isDirectory ? existsSync(join(path, 'Chart.yaml')) : name === 'Chart.yaml')
    return withParams((await import('./formats/helm/load.ts')).loadChart, folder);
  if (isDirectory) return loadPlainFolder(path, context, isNew, () => once(() => loadFolder(path, context, isNew)));
  if (name.endsWith('.tgz')) return withParams((await import('./formats/helm/load.ts')).loadChart);
  if (JSONNET.test(name)) return withParams((await import('./formats/jsonnet.ts')).loadJsonnet);
  if (MODULE.test(name)) return withParams((await import('./formats/module.ts')).loadModule);
  return once(() => loadFile(path, context, false));
}

/** A folder is its Jsonnet if it is a Tanka environment or has no manifest, and otherwise its manifests. */
async function loadPlainFolder(
  folder: string,
  context: SourceContext,
  isNew: (path: string) => boolean,
  loadManifests: () => Promise<object[]>,
): Promise<object[]> {
  const names = attempt(() => readdirSync(folder))?.filter((name) => /^[^.].*\.jsonnet$/.test(name)) ?? [];
  if (names.length === 0) return loadManifests();
  const { isTankaEnvironment, loadJsonnet } = await import('./formats/jsonnet.ts');
  const load = (file: string): Promise<object[]> => hidingParams(context, (hiding) => loadJsonnet(file, hiding));
  const main = join(folder, 'main.jsonnet');
  if (names.includes('main.jsonnet') && isTankaEnvironment(main, context.access)) return isNew(main) ? load(main) : [];

  const inputs = new Inputs();
  const hasManifests = new Inputs().filesIn(folder).some((file) => MANIFEST.test(file));
  const programs = names.map((name) => join(folder, name)).filter(isNew);
  // Otherwise the first manifest in a folder of Jsonnet would have the folder's objects pruned.
  const hint = 'Jsonnet is skipped in a folder that has YAML or JSON: name its files, or move them';
  if (programs.length > 0) inputs.note({ file: join(folder, '*.jsonnet'), isEmpty: hasManifests, hint });
  return inputs.render(
    hasManifests ? loadManifests : async () => concatenated(await allOrProblems(programs.sort().map(load))),
  );
}

async function loadFolder(folder: string, context: SourceContext, isNew: (path: string) => boolean): Promise<object[]> {
  const inputs = new Inputs();
  const files = inputs.filesIn(folder);
  // A link to a folder of manifests has no such name.
  for (const file of files) if (!MANIFEST.test(file)) inputs.refuseLink(file, readIfFile(file, HEAD_BYTES));
  // The files beside a kustomization or a Chart.yaml are patches and templates, not whole objects.
  const nested = files.filter((file) => [...KUSTOMIZATIONS, 'Chart.yaml'].includes(basename(file)));
  const message = 'makes its folder a separate source, but is inside a folder of plain manifests';
  failOn(nested.map((file) => ({ code: 'InvalidSource', file, message, hint: `name ${dirname(file)} itself` })));
  for (const file of files) {
    if (MODULE.test(file) || file.endsWith('.jsonnet'))
      context.onWarning?.({
        code: 'SuspiciousSource',
        file,
        message: 'skipped: code runs only if you name its file as a source',
      });
  }
  let count = 0;
  // One at a time, so that a folder of encrypted files does not start a hundred programs.
  const inTurn = limiter(1);
  const loadCounted = async (file: string): Promise<object[]> => {
    const objects = count > LIMITS.objects ? [] : await loadFile(file, context, true);
    if (objects.length > 0 && (count += objects.length) > LIMITS.objects) throw tooManyObjects(file);
    return objects;
  };
  const manifests = files.filter((file) => MANIFEST.test(file) && isNew(file));
  return inputs.render(async () => {
    if (!files.some((file) => MANIFEST.test(file)) && !readdirSync(folder).some((name) => KEEPS_FOLDER.test(name)))
      throw new TrueupError({
        code: 'EmptySource',
        file: folder,
        message: 'holds no objects: the folder has no YAML or JSON file',
        hint: 'if this is intended, take it out of the source, or leave a .gitkeep in it',
      });
    const lists = await allOrProblems(manifests.map((file) => inTurn(() => loadCounted(file))));
    inputs.addFoldersOf(
      manifests.filter((_, index) => lists[index]?.length),
      folder,
    );
    return concatenated(lists);
  });
}

async function loadFile(path: string, context: SourceContext, maySkip: boolean): Promise<object[]> {
  const file = path === '-' ? STDIN : path;
  const bytes = await (path === '-'
    ? readStream(context.stdin ?? process.stdin, file, context.signal)
    : readBytes(path, context.signal));
  const text = textOf(bytes, file, !maySkip);
  const plain = await decrypted(text, file, context);
  const secrets = plain === text ? [] : secretsOutsideSecrets(text, plain);
  return loadHiding(secrets, context, (own) => objectsIn(plain, file, own, { maySkip }));
}
