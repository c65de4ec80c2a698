import type { Resources, Role, Sandbox } from '../api/types';

export const MIB = 1024 * 1024;
export const ROLES: Record<Role, string> = { read_only: 'Read-only', member: 'Member', admin: 'Admin' };

/** Spells out the characters that are unseen or that reorder text, by which one name could pose as another. */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, (found) => {
    return `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

/** Likewise, but it keeps lines and tabs. */
export const visibleLines = (text: string) => text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, visible);

export function bytes(count: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const amount = count / 1024 ** power;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${units[power] ?? ''}`;
}

export function duration(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function relative(time: string): string {
  const ahead = Date.parse(time) - Date.now();
  if (ahead <= 5000 && ahead > -60_000) return 'just now';
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const CALENDAR = new Intl.DateTimeFormat(undefined, {
  dateStyle: 'medium',
  timeStyle: 'medium',
  hourCycle: 'h23',
});

// A guest's file can have a time that is no date.
const formatted = (format: Intl.DateTimeFormat, time: string) =>
  Number.isNaN(Date.parse(time)) ? time : format.format(Date.parse(time));
export const clock = (time: string) => formatted(CLOCK, time);
export const calendar = (time: string) => formatted(CALENDAR, time);

/** Its prefix and the first eight digits. */
export const shortId = (id: string) => /^([a-z0-9]+[_:])?[0-9a-f]{8}/.exec(id)?.[0] ?? id;

export const nameOf = (sandbox: Sandbox) =>
  sandbox.name?.trim() ? visible(sandbox.name) : shortId(sandbox.id);
export const sizeOf = (size: Resources) => `${size.vcpu} vCPU · ${bytes(size.memory_mib * MIB)}`;
