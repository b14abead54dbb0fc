local t={} for i=1,12 do t[i]=(i*7)%5 end table.sort(t)
print(table.concat(t,","), ("ab12"):match("%a+(%d+)"), string.format("%5d %s",3,1.5), 7//2, -7%3, 1<<4)
