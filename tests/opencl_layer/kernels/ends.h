#ifndef ENDS_H
#define ENDS_H

#define OUTPUT(name) __write_only pi##pe PACKET name
typedef read_only pipe PACKET Input;

void forward(Input, OUTPUT(out));

#endif
