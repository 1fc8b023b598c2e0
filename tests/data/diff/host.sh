# shellcheck shell=bash disable=SC2154 # pairs.spec sets `out`
# Pairs from gcc, binutils and the archivers. A name that ends in `_fixed` gives equal files.

cat >/tmp/main.c <<'END'
#include <stdio.h>
const char *const names[] = {"first", WHERE, "last"};
int counter;
int answer(void) { return ANSWER; }
int main(int count, char **words) {
    switch (count) {
    case 1: puts(names[counter++]); break;
    case 2: puts("two"); return 2;
    case 3: printf("%s\n", words[1]); return 5;
    case 4: counter += 7; break;
    case 5: putchar('5'); break;
    case 6: return answer();
    }
    return counter;
}
END
for name in one two three; do
    echo "int $name(int x) { static int sum; return sum += x * ${#name}; }" >/tmp/$name.c
    gcc -O1 -fPIC -c /tmp/$name.c -o /tmp/$name.o
done

program() { gcc -O1 -DANSWER=42 -o "$out" "$@"; }
objects() { pick "one.o two.o three.o" "three.o one.o two.o" | tr ' ' '\n'; }

# Enters a folder whose path is much longer on one side, so that all after it moves.
enter() {
    mkdir -p "$(pick /tmp/a /tmp/another/place/that/is/a/good/deal/further/down)"
    cd "$_" && cp /tmp/main.c .
}

date_macro() {
    SOURCE_DATE_EPOCH=$(pick 1000 1798216118) program -DWHERE='__DATE__ " " __TIME__' /tmp/main.c
}
date_macro_fixed() { SOURCE_DATE_EPOCH=1000 program -DWHERE=__DATE__ /tmp/main.c; }
date_and_constant() {
    SOURCE_DATE_EPOCH=$(pick 1000 1798216118) \
        gcc -O1 -fno-inline -DANSWER="$(pick 42 43)" -DWHERE=__DATE__ -o "$out" /tmp/main.c
}
date_in_text() { LC_ALL=C date -d "@$(pick 1000 1798216118)" +'# Made on %c' >"$out"; }
date_in_gzip() { cp /tmp/main.c . && touch -d "@$(pick 1000 2000)" main.c && gzip -c main.c >"$out"; }
date_in_ar() { cp /tmp/*.o . && touch -d "@$(pick 1000 2000)" ./*.o && ar rcU "$out" ./*.o; }
date_in_ar_fixed() { cp /tmp/*.o . && touch -d "@$(pick 1000 2000)" ./*.o && ar rcD "$out" ./*.o; }

path_macro() { enter && program -DWHERE=__FILE__ "$PWD/main.c"; }
path_macro_fixed_addresses() { enter && program -no-pie -fno-pie -s -DWHERE=__FILE__ "$PWD/main.c"; }
path_macro_fixed() { enter && program -g -DWHERE=__FILE__ -ffile-prefix-map="$PWD"=. "$PWD/main.c"; }
path_in_debug_info() { enter && program -g -gz -DWHERE='""' main.c; }
path_and_constant() {
    enter && gcc -O1 -fno-inline -DANSWER="$(pick 42 43)" -DWHERE=__FILE__ -o "$out" "$PWD/main.c"
}

order_in_ar() { objects | (cd /tmp && xargs ar rcD "$out"); }
order_in_ar_fixed() { objects | sort | (cd /tmp && xargs ar rcD "$out"); }
order_in_tar() { objects | tar -C /tmp -T - --mtime=@0 -cJf "$out"; }
order_of_objects() { objects | (cd /tmp && xargs gcc -shared -o "$out"); }

build_id() { program -DWHERE='""' -Wl,--build-id=uuid /tmp/main.c; }
build_id_fixed() { program -DWHERE='""' -Wl,--build-id=sha1 /tmp/main.c; }

owner() { tar -C /tmp --mtime=@0 --owner="$(pick ann:1 bob:2)" -cf "$out" one.o two.o; }
compression() { command "$(pick bzip2 zstd)" </tmp/main.c >"$out"; }

nested() {
    gcc -O1 -fno-inline -DANSWER="$(pick 42 43)" -DWHERE='""' -c /tmp/main.c
    ar rcD libmain.a main.o /tmp/one.o
    tar --mtime=@0 --zstd -cf inner.tar.zst libmain.a
    tar --mtime=@0 -czf "$out" inner.tar.zst
}

for name in date_{macro,macro_fixed,and_constant,in_text,in_gzip,in_ar,in_ar_fixed} \
    path_{macro,macro_fixed_addresses,macro_fixed,in_debug_info,and_constant} \
    order_{in_ar,in_ar_fixed,in_tar,of_objects} build_id{,_fixed} owner compression nested; do
    pair "$name"
done
