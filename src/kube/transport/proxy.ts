// Which proxy to use, by the rules of Go's standard library, which kubectl follows.

import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import type { Environment } from '../../base/programs.ts';
import { invalidKubeconfig } from '../auth/kubeconfig.ts';

export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function portOf(url: URL): number {
  return Number(url.port) || { 'https:': 443, 'http:': 80 }[url.protocol] || 1080;
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (host.startsWith('127.') && isIP(host) === 4);
}

/** The user name and password of a URL, as bytes. */
export function loginOf({ username, password }: URL): [Buffer, Buffer] {
  return [Buffer.from(unescape(username)), Buffer.from(unescape(password))];
}

/** The value of an authorization header for the login in a URL, if it has one. */
export function basicLogin(url: URL): string | undefined {
  return url.username || url.password ? `Basic ${Buffer.from(loginOf(url).join(':')).toString('base64')}` : undefined;
}

/** Whether the proxy is given each request to pass on. Otherwise it is asked for a tunnel. */
export function isForwarding(proxy: URL, server: URL): boolean {
  return server.protocol === 'http:' && proxy.protocol.startsWith('http');
}

export function proxyFor(server: URL, configured: string | undefined, env: Environment): URL | undefined {
  const fromEnvironment =
    server.protocol === 'https:' ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  const chosen = configured || (isExempt(server, env.NO_PROXY || env.no_proxy || '') ? undefined : fromEnvironment);
  if (!chosen) return undefined;
  const text = chosen.includes('://') ? chosen : `http://${chosen}`;
  // The URL is not quoted: it may hold a password.
  if (!URL.canParse(text) || !/^(https?|socks5h?):\/\//i.test(text))
    throw invalidKubeconfig('the proxy must be an http, https or socks5 URL');
  return new URL(text);
}

function isExempt(server: URL, noProxy: string): boolean {
  const host = hostOf(server).toLowerCase();
  const rules = noProxy.toLowerCase().split(',');
  return isLoopback(host) || rules.some((rule) => rule.trim() !== '' && exempts(rule.trim(), host, portOf(server)));
}

function exempts(rule: string, host: string, port: number): boolean {
  if (rule === '*') return true;
  if (rule.includes('/')) return inSubnet(host, rule);
  const [, name = rule, wantedPort] = (isIP(rule) ? null : /^\[?(.*?)\]?:(\d+)$/.exec(rule)) ?? [];
  if (wantedPort && Number(wantedPort) !== port) return false;
  if (isIP(host)) return host === name;
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inSubnet(host: string, cidr: string): boolean {
  const [network = '', bits = ''] = cidr.split('/');
  const version = isIP(network);
  if (!version || version !== isIP(host) || !/^\d+$/.test(bits) || Number(bits) > (version === 4 ? 32 : 128))
    return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits), family);
  return subnet.check(host, family);
}
