// The dependencies that a chart declares, and that its charts/ folder lacks. Nothing is written into the chart.

import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { basename, isAbsolute, join, relative, sep } from 'node:path';
import { allOrProblems } from '../../base/async.ts';
import { attempt, TrueupError } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ProgramContext, SourceContext } from '../context.ts';
import { filesIn, readBytes, readIfFile } from '../files.ts';
import { filesInArchive, unpackingBudget } from '../formats/helm/archive.ts';
import { helmIgnore } from '../formats/helm/ignore.ts';
import { chartRequest, withoutFinalSlash, type ChartRequest } from './address.ts';
import { archiveName, fetchChart } from './fetch.ts';

interface Dependency {
  readonly name: string;
  readonly repository: string;
  readonly range: string;
  /** Chart.yaml, or the requirements.yaml of an older chart. */
  readonly declaredIn: string;
  /** What charts/ has under this name. */
  readonly vendored: Vendored | undefined;
}

interface Vendored {
  readonly name: string | undefined;
  readonly version: string | undefined;
  readonly path: string;
}

/** A chart from a repository that another depends on. `archive` is its copy in charts/, if there is one. */
export interface RemoteDependency {
  readonly request: ChartRequest;
  readonly archive?: Vendored | undefined;
}

type Files = [path: string, bytes: Buffer][];

/** The files to add to the chart, by their paths within it, such as `charts/redis-1.2.3.tgz`. */
export async function fetchDependencies(chartFolder: string, context: SourceContext): Promise<Map<string, Buffer>> {
  return new Map(await missingFiles(chartFolder, context, []));
}

/** For the lock file. It includes archives in charts/, which git often ignores and a fresh clone then lacks. */
export async function remoteDependencies(
  chart: string,
  context: ProgramContext,
  parents: readonly string[] = [],
): Promise<RemoteDependency[]> {
  const lists = dependenciesOf(chart).map(async (dependency): Promise<RemoteDependency[]> => {
    const { vendored } = dependency;
    if (vendored && !vendored.path.endsWith('.tgz')) return [];
    const finding = async (): Promise<RemoteDependency[]> =>
      isLocal(dependency)
        ? remoteDependencies(await folderOf(chart, dependency, context, parents), context, [...parents, chart])
        : [{ request: await requestFor(dependency, context), archive: vendored }];
    // A chart that has its dependency renders wherever that came from.
    return vendored ? finding().catch(() => []) : finding();
  });
  return (await allOrProblems(lists)).flat();
}

async function missingFiles(chart: string, context: SourceContext, parents: readonly string[]): Promise<Files> {
  const lists = dependenciesOf(chart).map(async (dependency): Promise<Files> => {
    if (dependency.vendored) return [];
    if (!isLocal(dependency)) {
      const request = await requestFor(dependency, context);
      const fetched = await fetchChart(request, context);
      return [[`charts/${archiveName(request, fetched)}`, fetched.bytes]];
    }
    const folder = await folderOf(chart, dependency, context, parents);
    const files = [...(await ownFiles(folder)), ...(await missingFiles(folder, context, [...parents, chart]))];
    return files.map(([path, bytes]) => [`charts/${dependency.name}/${path}`, bytes]);
  });
  return (await allOrProblems(lists)).flat();
}

/** Leaves out those with no repository, which only charts/ can supply. */
function dependenciesOf(chart: string): Dependency[] {
  const declaredIn = join(chart, existsSync(join(chart, 'requirements.yaml')) ? 'requirements.yaml' : 'Chart.yaml');
  const declared = listAt(valueOf(readIfFile(declaredIn)), 'dependencies');
  const vendored = declared.length > 0 ? vendoredIn(join(chart, 'charts')) : [];
  return declared.flatMap((entry) => {
    const [name, repository] = [stringAt(entry, 'name'), stringAt(entry, 'repository')];
    if (!name || !repository) return [];
    const range = versionOf(entry) || '*';
    const namesakes = vendored.filter((one) => one.name === name);
    return {
      name,
      repository,
      range,
      declaredIn,
      vendored: namesakes.find((one) => one.version === range) ?? namesakes[0],
    };
  });
}

function vendoredIn(folder: string): Vendored[] {
  const entries = attempt(() => readdirSync(folder).sort()) ?? [];
  return entries.flatMap((entry) => {
    if (/^[_.]/.test(entry)) return [];
    const path = join(folder, entry);
    const [, name, version] = /^(.+?)-(v?\d+\.\d+\.\d+.*)\.tgz$/.exec(entry) ?? [];
    if (name) return { name, version, path };
    const metadata = valueOf(
      entry.endsWith('.tgz')
        ? attempt(() => filesInArchive(readIfFile(path) as Buffer, unpackingBudget()).get('Chart.yaml'))
        : readIfFile(join(path, 'Chart.yaml')),
    );
    // A spoilt copy counts as present, so that it is reported and not quietly replaced.
    return { name: stringAt(metadata, 'name') ?? basename(entry, '.tgz'), version: versionOf(metadata), path };
  });
}

/** Asks for the version in Chart.lock, if the chart has one. */
async function requestFor(dependency: Dependency, { env }: ProgramContext): Promise<ChartRequest> {
  const { name, range, declaredIn } = dependency;
  const [, alias] = /^(?:@|alias:)(.*)$/.exec(dependency.repository) ?? [];
  const repository = alias ? await (await import('./logins.ts')).repositoryCalled(alias, env) : dependency.repository;
  if (!repository)
    throw invalid(declaredIn, `names the repository ${alias}, which Helm does not know here`, 'give its URL instead');

  const lockFile = declaredIn.replace(/yaml$/, 'lock');
  if (!existsSync(lockFile)) return chartRequest(repository, name, range, declaredIn);
  const sources = [repository, dependency.repository].map(withoutFinalSlash);
  const locked = listAt(valueOf(readIfFile(lockFile)), 'dependencies')
    .filter((entry) => stringAt(entry, 'name') === name)
    .filter((entry) => sources.includes(withoutFinalSlash(stringAt(entry, 'repository') ?? '')))
    .flatMap((entry) => versionOf(entry) ?? []);
  const version = locked.includes(range) ? range : (await import('./versions.ts')).newestIn(range, locked);
  if (version) return chartRequest(repository, name, version, declaredIn);
  const message = `does not have the ${name} ${range} that ${basename(declaredIn)} asks for`;
  throw new TrueupError({ code: 'StaleLock', file: lockFile, message, hint: 'run `helm dependency update`' });
}

function isLocal({ repository }: Dependency): boolean {
  return repository.startsWith('file://');
}

/** `parents` are the charts that led to `chart`. */
async function folderOf(
  chart: string,
  { name, range, repository, declaredIn }: Dependency,
  { access }: ProgramContext,
  parents: readonly string[],
): Promise<string> {
  const path = repository.slice('file://'.length);
  const folder = isAbsolute(path) ? path : join(chart, path);
  access?.read(folder);
  const metadata = valueOf(readIfFile(join(folder, 'Chart.yaml')));
  if (stringAt(metadata, 'name') !== name || !/^\w[\w.-]*$/.test(name))
    throw invalid(declaredIn, `depends on ${name}, but ${folder} is not that chart`);
  if ([...parents, chart].some((parent) => realpathSync.native(parent) === realpathSync.native(folder)))
    throw invalid(declaredIn, `depends on ${name}, which depends on it in turn`);
  const version = versionOf(metadata) ?? '';
  if (version !== range && !(await import('./versions.ts')).fits(version, range))
    throw invalid(declaredIn, `depends on ${name} ${range}, but ${folder} has version ${version}`);
  return folder;
}

/** The files that `helm package` would take. */
async function ownFiles(chart: string): Promise<Files> {
  const pathOf = (file: string): string => relative(chart, file).replaceAll(sep, '/');
  const isIgnored = helmIgnore(`${String(readIfFile(join(chart, '.helmignore')) ?? '')}\n.git\ntemplates/.?*`);
  const files = filesIn(
    chart,
    (file) => isIgnored(pathOf(file), file),
    () => {},
  );
  return Promise.all(files.map(async (file): Promise<Files[number]> => [pathOf(file), await readBytes(file)]));
}

function versionOf(entry: unknown): string | undefined {
  const version = own(entry, 'version');
  return typeof version === 'string' || typeof version === 'number' ? String(version) : undefined;
}

/** Helm has the last word on a file that we cannot read. */
function valueOf(bytes: Buffer | undefined): unknown {
  return bytes && attempt(() => parseDocuments(decodeText(bytes, ''), '', { repeatedKeys: 'last-wins' })[0]?.value);
}

function invalid(file: string, message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'InvalidSource', file, message, ...(hint && { hint }) });
}
