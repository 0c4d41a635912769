// A repository that is a folder on a web server, with an index.yaml.

import { attempt, TrueupError } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap, listAt, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { ProgramContext } from '../context.ts';
import { addressOf, parseOciAddress, type ChartRequest } from './address.ts';
import { Downloader } from './downloader.ts';
import { repositoryLogin } from './logins.ts';
import { Registry } from './registry.ts';
import { chooseVersion, downloadVerified, type ChartRepository, type PublishedChart } from './repository.ts';

const LOGIN_HINT = 'store a login for this URL with `helm repo add`';

export async function openIndexRepository(request: ChartRequest, context: ProgramContext): Promise<ChartRepository> {
  const [base, login] = [new URL(`${request.repository}/`), await repositoryLogin(request.repository, context.env)];
  const http = new Downloader(addressOf(request), base, login, context);
  const get = async (link: string, headers = {}): Promise<Buffer> => {
    const isOwn = login.isForAllHosts || attempt(() => new URL(link, base).origin) === base.origin;
    const authorization = isOwn ? login.authorization : undefined;
    return http.bodyOf(await http.get(link, base, { headers, authorization }), LOGIN_HINT);
  };

  const find = async (): Promise<PublishedChart> => {
    const charts = chartsIn(await get('index.yaml', { 'accept-encoding': 'gzip' }), request.name);
    if (!charts) throw http.failure(`${base.href}index.yaml is not the index of a chart repository`);
    const entries = own(charts, request.name);
    if (!Array.isArray(entries)) {
      const guess = nearest(request.name, Object.keys(charts));
      const problem = { code: 'ChartNotFound', file: request.repository, message: `has no chart ${request.name}` };
      throw new TrueupError(guess ? { ...problem, hint: `did you mean ${guess}?` } : problem);
    }
    const versions = entries.map((entry) => String(own(entry, 'version')));
    const version = chooseVersion(request, versions);
    const entry: unknown = entries[versions.indexOf(version)];
    const [link] = listAt(entry, 'urls');
    if (typeof link !== 'string') throw http.failure(`the index has no URL for ${version}`);
    const sha256 = /^(?:sha256:)?([\da-f]{64})$/.exec(stringAt(entry, 'digest')?.toLowerCase() ?? '')?.[1];
    const download = link.startsWith('oci://') ? () => fromRegistry(link, context) : () => get(link);
    // For a chart in a registry, some indexes give the digest of the manifest. The registry gives the archive's.
    return { version, sha256: link.startsWith('oci://') ? undefined : sha256, download };
  };
  return { find, close: () => http.close() };
}

/** An index can have tens of megabytes, so if it is laid out as Helm writes it, only the one chart's part is parsed. */
function chartsIn(index: Buffer, name: string): JsonObject | undefined {
  const text = attempt(() => decodeText(index, '')) ?? '';
  const parse = (source: string): unknown =>
    attempt(() => own(parseDocuments(source, '', { repeatedKeys: 'last-wins' })[0]?.value, 'entries'));
  const start = text.indexOf(`\n  ${name}:\n`);
  const rest = text.slice(start + 1);
  const part = start < 0 ? undefined : parse(`entries:\n${rest.split(/\n(?= {0,2}[^\s#-])/, 1)[0]}\n`);
  const charts = Array.isArray(own(part, name)) ? part : parse(text);
  return isMap(charts) ? charts : undefined;
}

/** Bitnami's index, for one, points into a registry. */
async function fromRegistry(address: string, context: ProgramContext): Promise<Buffer> {
  const request = parseOciAddress(address);
  const registry = new Registry(request, context);
  try {
    return await downloadVerified(request, await registry.find());
  } finally {
    registry.close();
  }
}
