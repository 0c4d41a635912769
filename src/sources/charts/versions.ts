// Ranges of versions, as Helm reads them. Pure.

import semver from 'semver';

/** The range itself if it is one of the versions, and else the newest version that fits it. */
export function newestIn(range: string, versions: readonly string[]): string | undefined {
  if (versions.includes(range)) return range;
  return newestFirst(versions.filter((version) => fits(version, range)))[0];
}

/** Leaves out what is not a version, such as the tag `latest`. */
export function newestFirst(versions: readonly string[]): string[] {
  const parsed = versions.flatMap((text) => {
    const version = parse(text);
    return version ? { text, version } : [];
  });
  return parsed.sort((a, b) => semver.compareBuild(b.version, a.version)).map(({ text }) => text);
}

/** Helm's ranges are npm's with commas and `!=`, and one that names any prerelease admits them all. */
export function fits(version: string, range: string): boolean {
  const parsed = parse(version);
  if (!parsed) return version === range;
  return range.split('||').some((alternative) => {
    const text = alternative.replaceAll(',', ' ').replaceAll('=>', '>=').replaceAll('=<', '<=');
    const satisfies = (part = ''): boolean =>
      semver.satisfies(parsed, part, { includePrerelease: /[\dxX*]-\w/.test(text) });
    const excluded = /!=\s*(\S+)/g;
    return satisfies(text.replace(excluded, '')) && ![...text.matchAll(excluded)].some(([, one]) => satisfies(one));
  });
}

/** Helm takes `1.2` for 1.2.0. */
function parse(version: string): semver.SemVer | null {
  return /^v?\d+(\.\d+)?$/.test(version) ? semver.coerce(version) : semver.parse(version);
}
